import subprocess
import sys

PROGRAM = """
import sys
from gateway.imports import defer_seldom_used

defer_seldom_used()
import agent.models.openai_sdk

assert "openai.types.batch" not in sys.modules
assert "openai.types.responses.response" not in sys.modules

import agent.models.litellm_sdk
from openai.types import Batch
from openai.types.responses import Response

assert Batch.__module__ == "openai.types.batch"
assert "output" in Response.model_fields
assert not hasattr(sys.modules["openai.types"], "Nothing")
"""


def test_the_sdks_types_load_only_when_asked_for_and_litellm_finds_them():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
