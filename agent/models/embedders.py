"""Text to vectors, at a provider or on this machine."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from agent.extras import needs_extra
from agent.home import home
from agent.messages import Usage
from agent.models.base import ConnectedEmbedder, ModelError, Vectors
from agent.models.endpoint import Endpoint, Sdk
from agent.models.failures import ProviderFault
from agent.models.local import LocalModel
from agent.models.tokens import estimate_tokens
from agent.proxies import spell_out_proxies

BATCH_TEXTS = 96
"""The most that every common provider takes in one request."""
BATCH_TOKENS = 100_000


class RemoteEmbedder(Endpoint, ConnectedEmbedder):
    async def quote(self, texts: Sequence[str]) -> Usage:
        return (await self.listing()).priced(_estimate(texts))

    async def embed_counted(self, texts: Sequence[str]) -> tuple[Vectors, Usage]:
        vectors: list[Sequence[float]] = []
        usage, listing = Usage(), await self.listing()
        for batch in _batches(texts):
            try:
                more, used = await self.call(partial(_embed, batch))
            except ModelError as error:
                error.usage = listing.priced(usage)
                raise
            vectors += more
            usage += used
        return vectors, listing.priced(usage)


class LocalEmbedder(LocalModel, ConnectedEmbedder):
    def load(self, source: str) -> Any:
        with needs_extra("embeddings"):
            from fastembed import TextEmbedding
        spell_out_proxies()
        return TextEmbedding(source, cache_dir=str(home() / "models"))

    async def quote(self, texts: Sequence[str]) -> Usage:
        return _estimate(texts)

    async def embed_counted(self, texts: Sequence[str]) -> tuple[Vectors, Usage]:
        vectors: list[Sequence[float]] = []
        # In batches, so that a search need not wait for a whole library to be indexed.
        for batch in _batches(texts):
            vectors += await self.run(partial(_embed_here, batch))
        return vectors, _estimate(texts)


def _estimate(texts: Sequence[str]) -> Usage:
    return Usage(input_tokens=sum(map(estimate_tokens, texts)), estimated=True)


def _batches(texts: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    tokens = 0
    for text in texts:
        size = estimate_tokens(text)
        if batch and (len(batch) == BATCH_TEXTS or tokens + size > BATCH_TOKENS):
            yield batch
            batch, tokens = [], 0
        # Providers refuse a whole batch for one empty text.
        batch.append(text or " ")
        tokens += size
    if batch:
        yield batch


async def _embed(texts: list[str], sdk: Sdk) -> tuple[Vectors, Usage]:
    answer = await sdk.embed(texts)
    rows = sorted(answer.get("data") or (), key=lambda row: row.get("index") or 0)
    if len(rows) != len(texts):
        raise ProviderFault(answer.get("error") or f"{len(rows)} vectors for {len(texts)} texts")
    tokens = (answer.get("usage") or {}).get("prompt_tokens")
    usage = Usage(input_tokens=tokens) if tokens else _estimate(texts)
    return [row["embedding"] for row in rows], usage


def _embed_here(texts: list[str], weights: Any) -> Vectors:
    return [vector.tolist() for vector in weights.embed(texts)]
