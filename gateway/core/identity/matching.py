"""Which of those on the roster each name in the config is. In doubt it is a newcomer."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar, get_args

from gateway.config.people import clean_id
from gateway.core.people.api_users import API
from gateway.ids import reference
from gateway.problem import OperatorError
from gateway.store.roster import Known, Standing

K = TypeVar("K", bound=Known)


class Listed(NamedTuple):
    """A tenant or a person, as the config has them now."""

    name: str
    ids: tuple[str, ...] = ()
    tokens: tuple[str, ...] = ()


def match(listed: Sequence[Listed], known: Sequence[K], *, are_people: bool) -> dict[str, K]:
    """By name. Those who keep their name choose first, and then those who have a new one."""
    names = {each.name for each in listed}
    by_mark: dict[str, list[K]] = {}
    for record in known:
        for mark in (record.name, *record.ids, *record.tokens):
            by_mark.setdefault(mark, []).append(record)
    found: dict[str, K] = {}
    taken: set[str] = set()
    for is_new_name in (False, True):
        for each in (each for each in listed if each.name not in found):
            marks = (*each.ids, *each.tokens) if is_new_name else (each.name,)
            fitting = [
                record
                for mark in marks
                for record in by_mark.get(mark, ())
                if record.key not in taken and (record.name != each.name) == is_new_name
                if fits(each, record, names if are_people else ())
            ]
            if fitting:
                found[each.name] = min(fitting, key=_remoteness)
                taken.add(found[each.name].key)
    return found


def fits(listed: Listed, record: Known, names_in_use: Collection[str]) -> bool:
    """The same name needs something that it was known by. A new name needs all of that."""
    by_ids = listed.ids and record.ids
    now, before = map(set, (listed.ids, record.ids) if by_ids else (listed.tokens, record.tokens))
    if listed.name != record.name:
        is_free = record.name not in names_in_use and record.standing != "displaced"
        return is_free and bool(before) and before <= now
    # With no id and no token, only the operator can reach it. So the name is all that there is.
    are_bare = [not (each.ids or each.tokens) for each in (listed, record)]
    return bool(now & before) or (any if record.standing == "listed" else all)(are_bare)


def relist(record: Known, listed: Listed) -> None:
    record.name, record.standing = listed.name, "listed"
    if listed.ids or listed.tokens:
        record.ids, record.tokens = listed.ids, listed.tokens


def retire(record: Known, standing: Standing) -> None:
    if record.standing == "listed":
        record.left_at = time.time()
    record.standing = standing


def fresh_key(listed: Listed, taken: Collection[str]) -> str:
    """The name if it is free. No name has a dot, and every process comes to the same key."""
    key = listed.name
    while key in taken:
        key = f"{listed.name}.{reference(key, *listed.ids, *listed.tokens)[:6]}"
    return key


def former_name(key: str) -> str:
    """What the operator calls whoever has lost their name."""
    return f"{key}.former"


def spelt(written: str) -> str:
    """A name, or an id as its channel spells it."""
    if (written := written.strip()).startswith(f"{API}:"):
        return written
    try:
        return clean_id(written) if ":" in written and not written.endswith(".former") else written
    except ValueError as error:
        raise OperatorError(f'"{written}" is not an id: {error}') from None


def meant_by(written: str, known: Iterable[K]) -> K | None:
    """Whom an operator means by a name or an id, of those who are no longer in the config."""
    meant = [
        record
        for record in known
        if record.standing != "listed"
        if written in (record.name, former_name(record.key), *record.ids)
    ]
    return max(meant, key=lambda record: record.left_at, default=None)


def left_by(found: Mapping[str, K], known: Iterable[K]) -> list[K]:
    keys = {record.key for record in found.values()}
    return [record for record in known if record.key not in keys]


def _remoteness(record: Known) -> tuple[int, float]:
    return get_args(Standing).index(record.standing), -record.left_at
