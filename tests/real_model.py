"""Pretrained models for the tests marked `real_model`. Import a fixture by name to use it.

PyTorch and transformers are installed once, into a cache folder outside the project.
"""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SPEECH_MODEL = "openai/whisper-tiny"
PACKAGES = ["torch==2.13.0", "transformers[serving]==5.27.1", "ctranslate2==4.9.5", "requests"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pulsegate-tests"

real_model = [pytest.mark.real_model, pytest.mark.timeout(1800)]
"""A module's `pytestmark`. The first run installs and downloads."""


def made_once(name, *commands):
    CACHE.mkdir(parents=True, exist_ok=True)
    done, recipe = CACHE / name / "made-with.txt", " ".join(PACKAGES)
    with FileLock(CACHE / f"{name}.lock"):
        if not done.exists() or done.read_text() != recipe:
            for command in commands:
                subprocess.run(command, check=True)
            done.write_text(recipe)
    return CACHE / name


def program(name):
    folder = CACHE / "tools"
    create = [sys.executable, "-m", "venv", "--clear", folder]
    made_once("tools", create, [folder / "bin/pip", "install", "--quiet", *PACKAGES])
    return folder / "bin" / name


@contextmanager
def serving(*command):
    """Run a model server on a free port, and yield its address."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            while not is_up(port):
                assert server.poll() is None, "the model server ended; its output says why"
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def real_chat_model():
    """The keys of `ModelSettings`, or of a `[models.x]` table, for a served SmolLM2."""
    options = ["--device", "cpu", "--dtype", "float32"]
    with serving(program("transformers"), "serve", CHAT_MODEL, *options) as address:
        yield {
            "model": f"openai/{CHAT_MODEL}",
            "api_base": f"{address}/v1",
            "temperature": 0,
            "max_tokens": 40,
        }


@pytest.fixture(scope="session")
def whisper_folder():
    convert = [program("ct2-transformers-converter"), "--model", SPEECH_MODEL, "--force"]
    copy = ["--copy_files", "tokenizer.json", "preprocessor_config.json"]
    return made_once("whisper", [*convert, "--output_dir", CACHE / "whisper", *copy])


def is_up(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
    except OSError:
        return False
