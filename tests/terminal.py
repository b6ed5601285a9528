"""A `pulsegate` command under a pty."""

import asyncio
import os
import pty
import re
import sys
from contextlib import suppress

from tests.site import CHECKOUT
from tests.waiting import until


class Terminal:
    async def __aenter__(self):
        return self

    async def start(self, folder, *arguments, env=None):
        self.screen, (self._ours, theirs) = "", pty.openpty()
        os.set_blocking(self._ours, False)
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "gateway", *arguments),
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(CHECKOUT)} | (env or {}),
            start_new_session=True,
            **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
        )
        os.close(theirs)
        self._read_to = 0

    async def expect(self, pattern):
        def look():
            with suppress(OSError):
                self.screen += os.read(self._ours, 4096).decode()
            return re.compile(pattern).search(self.screen, self._read_to)

        found = await until(look, 60)
        self._read_to = found.end()
        return found

    async def answer(self, question, text):
        await self.expect(f"{question}.*: ")
        os.write(self._ours, f"{text}\n".encode())

    async def __aexit__(self, *_):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()
        os.close(self._ours)
