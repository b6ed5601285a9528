"""From a name or settings to something that can be called. No SDK is imported here."""

import logging
import os
from collections.abc import Mapping

from agent.models.base import ConnectedEmbedder, ConnectedModel, ConnectedTranscriber
from agent.models.demo import DemoModel
from agent.models.embedders import LocalEmbedder, RemoteEmbedder
from agent.models.pool import Pool, Provider, Strategy
from agent.models.prices import look_up
from agent.models.remote import RemoteModel
from agent.models.settings import ModelSettings
from agent.models.toolset import OnLeftOut
from agent.models.transcribers import LocalTranscriber, RemoteTranscriber

log = logging.getLogger(__name__)

LOCAL_EMBEDDERS, LOCAL_TRANSCRIBERS = "fastembed/", "faster-whisper/"

DEFAULT_MODELS = {
    "ANTHROPIC_API_KEY": "anthropic/claude-sonnet-5-5",
    "OPENAI_API_KEY": "openai/gpt-5.4-mini",
    "GEMINI_API_KEY": "gemini/gemini-flash-latest",
    "OPENROUTER_API_KEY": "openrouter/deepseek/deepseek-v4-pro",
    "GROQ_API_KEY": "groq/openai/gpt-oss-120b",
    "MISTRAL_API_KEY": "mistral/mistral-large-latest",
    "DEEPSEEK_API_KEY": "deepseek/deepseek-flash",
    "XAI_API_KEY": "xai/grok-4.7",
}


def default_model_name() -> str:
    """`PULSEGATE_MODEL`, else a model of the first provider whose key is set, else "demo"."""
    keyed = (model for key, model in DEFAULT_MODELS.items() if os.environ.get(key, "").strip())
    return os.environ.get("PULSEGATE_MODEL", "").strip() or next(keyed, "demo")


def connect(settings: ModelSettings | str, on_left_out: OnLeftOut = log.warning) -> ConnectedModel:
    settings = _as_settings(settings)
    if settings.model == "demo":
        return DemoModel()
    return RemoteModel(settings, on_left_out)


def connect_pool(
    providers: Mapping[str, ModelSettings | str], strategy: Strategy = "failover"
) -> Pool:
    """Connect several models, each under a name that a `Hint` can ask for."""
    named = {name: _as_settings(settings) for name, settings in providers.items()}
    members = [
        Provider(connect(s), name=name, capability=s.capability, concurrency=s.concurrency)
        for name, s in named.items()
    ]
    return Pool(members, strategy)


def connect_embedder(settings: ModelSettings | str) -> ConnectedEmbedder:
    settings = _as_settings(settings)
    local = settings.model.startswith(LOCAL_EMBEDDERS)
    return LocalEmbedder(settings.model) if local else RemoteEmbedder(settings)


def connect_transcriber(settings: ModelSettings | str) -> ConnectedTranscriber:
    settings = _as_settings(settings)
    local = settings.model.startswith(LOCAL_TRANSCRIBERS)
    return LocalTranscriber(settings.model) if local else RemoteTranscriber(settings)


def is_priced(settings: ModelSettings) -> bool:
    """Whether its calls will have a cost, be it zero. Blocks on a file."""
    if settings.model == "demo" or settings.model.startswith((LOCAL_EMBEDDERS, LOCAL_TRANSCRIBERS)):
        return True
    prices = look_up(settings).tiers[-1][1]
    units = (prices.input, prices.audio_minute, prices.characters, prices.image)
    return any(price is not None for price in units)


def _as_settings(settings: ModelSettings | str) -> ModelSettings:
    return ModelSettings(model=settings) if isinstance(settings, str) else settings
