"""Retrieval quality on LoCoMo (github.com/snap-research/locomo), beside BM25 from bm25s.

A memory is a turn of a conversation or, in a second run, one of the short facts that the data set
lists for each session. A question is answered by the turns that its annotators marked as evidence,
or by facts that cite those turns.
"""

import argparse
import asyncio
import json
import math
import operator
import re
import tempfile
import time
import zipfile
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean, stdev

import bm25s
import Stemmer

from agent.memory import Memory, Scope, open_memory
from agent.models import connect_embedder
from agent.run import Identity
from benchmarks.timing import exit_by_targets, report

TUNING = 3
"""The first conversations are for development. Only the others are reported."""
SCOPE, READER = Scope("locomo", "team"), Identity(tenant="locomo")
UNANSWERABLE = 5
K = 5
MINILM = "Xenova/all-MiniLM-L6-v2"


def conversations(path):
    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if re.search(r"/\d+\.json$", name))
        return [json.loads(archive.read(name)) for name in names]


def turns_in(conversation, session):
    return [
        (f"{turn['speaker']}: {turn['text']}", turn["dia_id"]) for turn in conversation[session]
    ]


def facts_in(conversation, session):
    return [fact for facts in conversation[f"{session}_observation"].values() for fact in facts]


def turn_ids(cited):
    return set(re.findall(r"D\d+:\d+", str(cited)))


def memories_of(conversation, texts_in):
    """Tagged with their turns, and spaced in time as if the last session had just ended."""
    began = {
        key: datetime.strptime(conversation[f"{key}_date_time"], "%I:%M %p on %d %B, %Y")
        .replace(tzinfo=UTC)
        .timestamp()
        for key in conversation
        if re.fullmatch(r"session_\d+", key)
    }
    shift = time.time() - max(began.values())
    return [
        Memory(
            id=f"{session}-{number}",
            scope=SCOPE,
            content=text,
            tags=tuple(turn_ids(cited)),
            created_at=at + shift,
        )
        for session, at in began.items()
        for number, (text, cited) in enumerate(texts_in(conversation, session))
    ]


def questions_of(conversation, memories):
    """Each with that part of its evidence which the memories hold."""
    held = {turn for memory in memories for turn in memory.tags}
    return [
        (item["question"], evidence)
        for item in conversation["qa"]
        if item["category"] != UNANSWERABLE and (evidence := turn_ids(item["evidence"]) & held)
    ]


def bm25(memories, questions, stemmer):
    def tokens(texts):
        return bm25s.tokenize(texts, stemmer=stemmer, return_ids=False, show_progress=False)

    ranker = bm25s.BM25()
    ranker.index(tokens([memory.content for memory in memories]), show_progress=False)
    places, _ = ranker.retrieve(tokens(questions), k=K, show_progress=False)
    return [[memories[place] for place in row] for row in places]


async def ours(memories, questions, embedder):
    """The index's own order, as for history and documents; then recall's, with recency and use."""
    with tempfile.TemporaryDirectory() as folder:
        memory = open_memory(path=folder, embedder=embedder)
        if embedder:
            await embedder.warm_up()
        await memory.store.add(memories)
        assert await memory.store.index.embed_pending()
        matches = [await memory.store.search(question, [SCOPE], K) for question in questions]
        recalled = [await memory.recall(READER, question, K) for question in questions]
        await memory.close()
    suffix = ", embedder" if embedder else ""
    searched = [[match.memory for match in found] for found in matches]
    return {f"search{suffix}": searched, f"recall{suffix}": recalled}


def share_found(found, evidence):
    return len(evidence & {turn for memory in found for turn in memory.tags}) / len(evidence)


def minilm():
    """fastembed does not list this export of the model, so describe it first."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(
        MINILM, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=MINILM), dim=384
    )
    return connect_embedder(f"fastembed/{MINILM}")


async def measure(conversations, texts_in, embedder):
    """For each method, each question's share of its evidence that was found."""
    shares = defaultdict(list)
    for conversation in conversations:
        memories = memories_of(conversation, texts_in)
        questions, evidence = zip(*questions_of(conversation, memories), strict=True)
        rankings = {
            "bm25": bm25(memories, list(questions), None),
            "bm25, stemmed": bm25(memories, list(questions), Stemmer.Stemmer("english")),
            **await ours(memories, questions, None),
        }
        if embedder:
            rankings |= await ours(memories, questions, embedder)
        for method, found in rankings.items():
            shares[method] += map(share_found, found, evidence)
    return shares


async def main(path, embedder, tuning):
    every = conversations(path)
    for unit, texts_in in {"turns": turns_in, "facts": facts_in}.items():
        shares = await measure(every[:TUNING] if tuning else every[TUNING:], texts_in, embedder)
        for method, each in shares.items():
            default = "search" if method.startswith("search") else "recall"
            gains = list(map(operator.sub, each, shares[default]))
            report(
                "retrieval",
                {"over_default": 0} if method == "bm25" else None,
                memories=unit,
                method=method,
                questions=len(each),
                recall_at_5=100 * mean(each),
                over_default=100 * mean(gains),
                standard_error=100 * stdev(gains) / math.sqrt(len(gains)),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="data/locomo10.zip from the LoCoMo repository")
    parser.add_argument("--embed", action="store_true", help=f"download and use {MINILM}")
    parser.add_argument("--tuning", action="store_true", help="use the development conversations")
    given = parser.parse_args()
    asyncio.run(main(given.path, minilm() if given.embed else None, given.tuning))
    exit_by_targets()
