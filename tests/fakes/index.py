"""A package index for uv and npm, on loopback, with packages that a test publishes."""

import hashlib
import io
import json
import os
import tarfile
import zipfile
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer

from agent.workbench import office


class FakeIndex:
    def __init__(self):
        self.files, self.npm, self.asked = {}, {}, []
        self.url = ""

    def wheel(self, name, version="1.0", requires=(), files=()):
        """Its module has `VERSION`, and its program prints that. Return its pin."""
        info, archive = f"{name}-{version}.dist-info", io.BytesIO()
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        imports = "".join(f"import {each}\n" for each in requires if each.isidentifier())
        contents = {
            f"{name}.py": f"{imports}VERSION = '{version}'\ndef main(): print('{name}', VERSION)\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
            **dict(files),
        }
        record = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
            for path, text in (contents | {f"{info}/RECORD": record}).items():
                zipped.writestr(path, text)
        data = self.files[f"{name}-{version}-py3-none-any.whl"] = archive.getvalue()
        return f"{name}=={version} --hash=sha256:{hashlib.sha256(data).hexdigest()}\n"

    def source(self, name, setup):
        self.files[f"{name}-1.0.tar.gz"] = _tar({f"{name}-1.0/setup.py": setup})

    def node_package(self, name, **fields):
        manifest, file = {"name": name, "version": "1.0.0", **fields}, f"{len(self.files)}.tgz"
        code = f"#!/usr/bin/env node\nconsole.log('{name} ran')"
        data = _tar({"package/package.json": json.dumps(manifest), "package/index.js": code})
        dist = {"tarball": f"{self.url}/npm/{file}", "shasum": hashlib.sha1(data).hexdigest()}
        self.files[file], self.npm[name] = data, manifest | {"dist": dist}
        return dist["tarball"]

    async def handle(self, request):
        self.asked.append(request.path)
        area, _, name = request.path.strip("/").partition("/")
        if name in self.files:
            return web.Response(body=self.files[name])
        if area == "npm" and name in self.npm:
            versions = {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": self.npm[name]}}
            return web.json_response({"name": name, **versions})
        links = [f'<a href="/files/{f}">{f}</a>' for f in self.files if f.startswith(f"{name}-")]
        if area == "simple" and links:
            return web.Response(text="\n".join(links), content_type="text/html")
        raise web.HTTPNotFound


@asynccontextmanager
async def configured_index(monkeypatch, folder):
    """Named as an operator would name theirs. The office set is `table`, and npm's `paper`."""
    index, app = FakeIndex(), web.Application()
    app.router.add_get("/{path:.*}", index.handle)
    async with TestServer(app) as server:
        index.url = f"http://127.0.0.1:{server.port}"
        for name in list(os.environ):
            if name.upper().startswith(("UV_", "PIP_", "NPM_CONFIG_")):
                monkeypatch.delenv(name)
        settings = f"index-url = {index.url}/simple\nextra-index-url =\nfind-links =\n"
        (folder / "pip.conf").write_text(f"[global]\n{settings}")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(folder / "pip.conf"))
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        monkeypatch.setenv("npm_config_registry", f"{index.url}/npm")
        (folder / "office.txt").write_text(index.wheel("table"))
        index.node_package("paper")
        monkeypatch.setattr(office, "PINS", folder / "office.txt")
        monkeypatch.setattr(office, "PYTHON", ("table",))
        monkeypatch.setattr(office, "NPM", "npm:paper")
        yield index


def _tar(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()
