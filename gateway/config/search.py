"""Where a tenant's agent searches the web."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, SecretStr, model_validator

from agent.models.settings import ModelSettings, Usd, checked_url
from gateway.config.people import CoreKeys
from gateway.config.values import ConfigTable

SEARCHING_PROVIDERS = ("openai/", "anthropic/", "gemini/")


class SearchSettings(ConfigTable):
    provider: Literal["model", "searxng", "brave", "tavily"] = "model"
    """Who searches. "model" is the own search of OpenAI, Anthropic or Gemini."""
    model: str | None = None
    """The table under `[models]` that searches. Left out, the chat's, unless it has `api_base`."""
    url: Annotated[str | None, AfterValidator(checked_url)] = None
    """The address of SearXNG, or one that stands in for Brave's or Tavily's."""
    api_key: SecretStr | None = None
    """Brave's or Tavily's."""
    price: Usd | None = None
    """Dollars for one search at a service. Left out, its list price."""

    @model_validator(mode="after")
    def _suits_its_provider(self) -> Self:
        if self.provider == "model":
            if self.url or self.api_key or self.price is not None:
                raise ValueError('say whose it is, with provider = "searxng", "brave" or "tavily"')
        elif self.model:
            raise ValueError(f"{self.provider} takes no model")
        elif self.provider == "searxng" and not self.url:
            raise ValueError('searxng needs its address, such as url = "http://localhost:8888"')
        elif self.provider != "searxng" and not self.api_key:
            raise ValueError(f"{self.provider} needs an api_key")
        return self


class SearchKeys(CoreKeys):
    search: SearchSettings = SearchSettings()
    """Where `web_search` searches."""

    def models_named(self) -> dict[str, Sequence[str]]:
        named = [self.search.model] if self.search.model else []
        return super().models_named() | {"search.model": named}

    def searching_model(self, models: Mapping[str, ModelSettings], chat: Sequence[str]) -> str:
        """The table that searches, or "". `chat` is the chat's model with its fallbacks."""
        # A server at `api_base` may only borrow a provider's wire, so it is asked only by name.
        own = [name for name in chat if not models[name].api_base]
        candidates = [self.search.model] if self.search.model else own
        return next((n for n in candidates if models[n].model.startswith(SEARCHING_PROVIDERS)), "")
