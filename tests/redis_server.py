"""A real Redis that a test can stop, kill and start again."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import redis

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")

_MOVE_CLOCK = """
for _, name in ipairs(redis.call('KEYS', 'pg:*')) do
  local left = redis.call('PTTL', name)
  if left >= 0 then redis.call('PEXPIRE', name, string.format('%.0f', left - ARGV[1])) end
end
for _, set in ipairs({'pg:waits', unpack(redis.call('KEYS', 'pg:holds:*'))}) do
  for _, name in ipairs(redis.call('ZRANGE', set, 0, -1)) do
    redis.call('ZINCRBY', set, -ARGV[1], name)
  end
end
"""


class RedisServer:
    def __init__(self, *options):
        self.folder = Path(tempfile.mkdtemp(prefix="redis-"))
        self.url = f"unix://{self.folder}/socket"
        self.client = redis.Redis.from_url(self.url, decode_responses=True)
        self.options = options
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()
        self.client.close()
        shutil.rmtree(self.folder)

    def command(self):
        binary = shutil.which("redis-server") or shutil.which("valkey-server")
        assert binary, "these tests need redis-server; `make test` installs it"
        socket = ["--port", "0", "--unixsocket", self.folder / "socket"]
        return [binary, *socket, "--dir", self.folder, "--save", "", *self.options]

    def start(self):
        self.process = subprocess.Popen(self.command(), stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + 20
        while True:
            try:
                return self.client.ping()
            except redis.RedisError:
                assert time.monotonic() < deadline, "Redis did not start"
                time.sleep(0.01)

    def move_clock(self, seconds):
        """Do to our keys, waits and holds what a jump of Redis's clock would."""
        self.client.eval(_MOVE_CLOCK, 0, round(seconds * 1000))

    def expires(self, name):
        return self.client.ttl(name) > 0 or bool(self.client.zscore("pg:due", f"expiry {name}"))

    def kill(self):
        self.process.kill()
        self.process.wait()


def durable():
    """One that keeps its data through a kill."""
    return RedisServer(*DURABLE)
