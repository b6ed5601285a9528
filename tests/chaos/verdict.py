"""Judges a run by what people see in their chats, and by what commands left on disk."""

import itertools
import math
import statistics
from collections import Counter, defaultdict

from tests.chaos.launcher import POISON
from tests.chaos.model import EFFECTS, HOPELESS
from tests.chaos.record import PARAGRAPH, TOKEN

KINDS = (
    *("lost", "misrouted", "out of order", "answered twice", "effect repeated", "effect lost"),
    *("unexplained duplicate", "unexplained apology", "stray", "crashed"),
    *("put off", "left over", "miscounted"),
)
RECEIPT_SECONDS = 1.5
"""How long after a send its process may still be without a receipt."""
ATTEMPTS = 3
LONGEST_WAIT = 180
"""More than the faults add up to, and less than a jump of the clock would add."""

_SLOTS = ("ready", "passed", "active", "holders")
_WORK = ("mailbox", *_SLOTS, "outbox", "outboxes", "progress", "held", "dead")
_LEFT_OVER = (*(f"pg:{kind}:" for kind in _WORK), "pg:lease:session ", "pg:lease:outbox ")


class Verdict:
    def __init__(self, stage):
        self.record, self.faults = stage.record, defaultdict(list)
        self.duplicates, self.apologies = Counter(), Counter()
        """How many there were for each excuse."""
        self.answered = {}
        """When each message had its whole answer."""
        self.apologised = set()
        self.effects = Counter()
        self._data_dir = stage.folder / "data"
        for kind, text in self.record.faults:
            self.faults[kind].append(text)
        asked, shown = defaultdict(list), defaultdict(list)
        for message in self.record.messages:
            asked[message.chat].append(message)
        places = {(c.platform, c.room or c.sender, c.thread): c for c in stage.chats}
        for platform in stage.platforms:
            for sent in platform.sent:
                if chat := places.get((platform, sent.chat, sent.thread)):
                    shown[chat].append(sent)
                else:
                    self.faults["misrouted"].append(f"nobody wrote from where this went: {sent}")
        for chat in stage.chats:
            self._judge_chat(chat, asked[chat], shown[chat])
        settled = self.answered.keys() | self.apologised
        owed = (m for m in self.record.messages if not (m in settled or m.abandoned))
        self.faults["lost"] += map(str, owed)
        late = (m for m, at in self.answered.items() if at - m.confirmed > LONGEST_WAIT)
        self.faults["put off"] += [str(m) for m in late if m not in self.apologised]

    @property
    def broken(self):
        return {kind: texts for kind, texts in self.faults.items() if texts}

    async def inspect(self, redis):
        """Once the run has settled: the commands' files, and what is still in Redis."""
        for path in self._data_dir.rglob(EFFECTS):
            self.effects.update(map(int, TOKEN.findall(path.read_text())))
        self.faults["effect repeated"] += [f"m{n}" for n, t in self.effects.items() if t > 1]
        self.faults["effect lost"] += [f"m{n}" for n in self.record.ran - self.effects.keys()]
        keys = [key async for key in redis.scan_iter("pg:*", count=5000)]
        self.faults["left over"] += [key for key in keys if key.startswith(_LEFT_OVER)]
        states = Counter()
        for key in (key for key in set(keys) if key.startswith("pg:counts:")):
            states.update({state: int(n) for state, n in (await redis.hgetall(key)).items()})
        # An apology does not say which messages it is for, so the operator's counts must agree.
        promised = sum(not message.abandoned for message in self.record.messages)
        is_whole = promised <= states["accepted"] == states["delivered"] + states["failed"]
        if not is_whole or states["delivered"] > len(self.answered):
            text = f"{promised} promised and {len(self.answered)} answered, yet {dict(states)}"
            self.faults["miscounted"].append(text)

    def figures(self):
        messages = self.record.messages
        # One that was apologised for stays in the history, and may be answered with a later one.
        waits = sorted(
            at - m.offered for m, at in self.answered.items() if m not in self.apologised
        )
        return {
            "messages": len(messages),
            "answered": len(self.answered),
            "answered by channel": dict(Counter(m.chat.platform.name for m in self.answered)),
            "only apologised for": len(self.apologised - self.answered.keys()),
            "given up by their platform": sum(
                m.abandoned and m not in self.answered and m not in self.apologised
                for m in messages
            ),
            "commands run": len(self.effects),
            **{kind: len(self.faults[kind]) for kind in KINDS},
            "duplicates": dict(self.duplicates),
            "apologies": dict(self.apologies),
            "median wait": waits and round(statistics.median(waits), 2),
            "longest wait": waits and round(waits[-1], 1),
            "injected": dict(sorted(self.record.injected.items())),
        }

    def _copies(self, chat, shown):
        """The place and the write of each copy of each answer's part and apology."""
        copies, places = defaultdict(list), itertools.count()
        for sent in shown:
            if "Reference: " in sent.text or PARAGRAPH.search(sent.text):
                copies[sent.text].append((next(places), sent.write))
            elif not hasattr(sent, "was_edited") and self._excuse(chat, sent.write, True):
                self.duplicates["a preview whose id was never learnt"] += 1
            else:
                self.faults["stray"].append(f"{chat}: {sent.text[:80]!r} {sent.write}")
        return copies

    def _judge_chat(self, chat, asked, shown):
        paragraphs, places, apologies = defaultdict(list), {}, []
        for text, writes in self._copies(chat, shown).items():
            self._judge_copies(chat, text, writes)
            place, write = writes[0]
            if "Reference: " in text:
                apologies.append((place, write.at, "AI service" in text))
            for number, index in PARAGRAPH.findall(text):
                paragraphs[self.record.answers[int(number)]].append((int(index), place, write))
        for answer, found in paragraphs.items():
            self._judge_answer(chat, answer, found, places)
        self._judge_order(places, paragraphs)
        blamed = set()
        for apology in apologies:
            self._judge_apology(chat, asked, places, blamed, *apology)

    def _judge_answer(self, chat, answer, found, places):
        if answer.messages[0].chat is not chat:
            self.faults["misrouted"].append(f"the answer to {answer.messages[0]} went to {chat}")
            return
        indexes = [index for index, *_ in found]
        if indexes != list(range(len(indexes))):
            self.faults["out of order"].append(f"{chat}: a{answer.number} came as {indexes}")
        if len(set(indexes)) < answer.paragraphs:
            return
        for within, message in enumerate(answer.messages):
            if message in places:
                self.faults["answered twice"].append(str(message))
            else:
                places[message], self.answered[message] = (found[0][1], within), found[-1][2].at

    def _judge_order(self, places, paragraphs):
        """A message that was confirmed before another was offered is answered before it."""
        latest = None
        for message in sorted(places, key=places.get):
            if latest and message.confirmed <= latest.offered:
                self.faults["out of order"].append(f"{message} came after {latest}")
            latest = message if not latest or message.offered > latest.offered else latest
        end = -1
        for answer, found in paragraphs.items():
            if found[0][1] < end:
                self.faults["out of order"].append(f"a{answer.number} came amid another answer")
            end = found[-1][1]

    def _judge_copies(self, chat, text, writes):
        """Of the copies of one text, all but one need an excuse of their own."""
        if len(writes) == 1:
            return
        excuses = []
        for (place, write), (next_place, _) in zip(writes, [*writes[1:], (0, None)], strict=True):
            # Once something else has followed a copy, it had its receipt.
            excuses.append(self._excuse(chat, write, is_last_sent=next_place == place + 1))
        found = [excuse for excuse in excuses if excuse]
        self.duplicates.update(found[: len(writes) - 1])
        if len(found) < len(writes) - 1:
            self.faults["unexplained duplicate"].append(f"{chat}: {text[-40:]!r} {writes}")

    def _excuse(self, chat, write, is_last_sent):
        if chat.platform.drops_repeats:
            return None
        if is_last_sent and not write.confirmed:
            return "the platform did not confirm the send"
        for blow in sorted(self.record.blows, key=lambda blow: blow.kind == "starvation"):
            if blow.process not in (None, write.process) or blow.kind.startswith("full"):
                continue
            if is_last_sent and blow.start - RECEIPT_SECONDS <= write.at <= blow.end + 0.1:
                return f"{blow.kind} before the receipt"
            # No check can reach a request that was already on its way out.
            is_late = blow.start <= write.at <= blow.end + RECEIPT_SECONDS
            if is_late and blow.kind in ("freeze", "starvation"):
                return f"{blow.kind} during the send"
        return None

    def _judge_apology(self, chat, asked, places, blamed, place, at, blames_model):
        """It stands for the messages that were waiting, and that nothing later had overtaken."""
        before = [message for message in asked if places.get(message, (math.inf,))[0] < place]
        overtaken = max((message.offered for message in before), default=-math.inf)
        waiting = [m for m in asked if m.offered < at and m.confirmed > overtaken]
        waiting = [message for message in waiting if message not in before]
        fresh = [m for m in waiting if not (m in self.apologised or m.abandoned)]
        self.apologised.update(message for message in waiting if not message.abandoned)
        since = min((message.offered for message in fresh or waiting), default=at)
        blows = [blow for blow in self.record.blows if blow.end >= since and blow.start <= at]
        causes = (HOPELESS, "hang") if blames_model else (POISON,)
        if culprit := next((m for m in waiting if m.kind in causes and m not in blamed), None):
            blamed.add(culprit)
            self.apologies[culprit.kind] += 1
        elif len(blows) >= ATTEMPTS and not blames_model:
            self.apologies["three faults while it waited"] += 1
        else:
            self.faults["unexplained apology"].append(f"{chat}: {', '.join(map(str, waiting))}")
