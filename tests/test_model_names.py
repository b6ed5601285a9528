import re

from agent.models import ModelSettings
from agent.models.prices import look_up
from tests.site import CHECKOUT

PLACES = ["*.md", "*.toml", "docs/**/*.md", "deploy/*.*", "examples/*.py"]
PLACES += ["agent/**/*.py", "gateway/**/*.py"]
NAME = re.compile(r"\b(?:anthropic|openai|gemini|groq|mistral|deepseek|xai|openrouter)/[\w./-]*\w")


def test_no_model_that_we_suggest_has_a_date_for_its_retirement():
    files = [file for place in PLACES for file in CHECKOUT.glob(place)]
    texts = (file.read_text() for file in files if file.name != "CHANGELOG.md")
    names = {name for text in texts for name in NAME.findall(text)}
    names.add(retired := "anthropic/claude-sonnet-4-5")

    assert {"anthropic/claude-sonnet-5-5", "openai/gpt-transcribe"} < names
    assert [name for name in names if look_up(ModelSettings(model=name)).retires] == [retired]
