"""One line for each event, with no secret in it: JSON, or plain words on a terminal."""

import json
import logging
import sys
from collections.abc import Callable
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_KEYED = ("bot", "heartbeat", "job", "route", "session", "tenant")
"""Fields that begin with a tenant's key."""

Edit = Callable[[str], str]


class Lines(logging.Formatter):
    def __init__(self, mask: Edit, as_json: bool, name_of: Edit = str) -> None:
        super().__init__()
        self._mask, self._as_json, self._name_of = mask, as_json, name_of

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC)
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        fields |= {name: self._name_of(str(fields[name])) for name in _KEYED if name in fields}
        level, event = record.levelname.lower(), record.getMessage()
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            head = {"time": moment.isoformat(timespec="milliseconds"), "level": level}
            line = head | {"event": event} | fields | ({"traceback": trace} if trace else {})
            return self._mask(json.dumps(line, default=str))
        facts = " ".join(f"{name}={value!r}" for name, value in fields.items())
        return self._mask(f"{moment.astimezone():%X} {level:<7} {event} {facts}\n{trace}".rstrip())


def set_up_logs(level: str, mask: Edit, name_of: Edit = str, *, readable: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Lines(mask, not (readable or sys.stderr.isatty()), name_of))
    # Libraries stay at "warning": below it they log requests, with tokens and people's words.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("agent", "channels", "gateway"):
        logging.getLogger(package).setLevel(level.upper())
