"""How keys are named. lua/shared.lua names them the same way.

A session's <id> is "<tenant>/<session>", and a route is "<tenant>/<address>".

    format               the version of everything below
    settings             what the scripts need to know of the config
    roster, bot-ids      who each name is, and so whose data it has
    due                  every timer, by "<kind> <id>", on the hosts' clocks
    waits                when to look again at a session, an outbox or a taken timer, on Redis's
    lease:<kind> <id>    the holder's token, which begins with the lease's length
    message:<reference>  where a message is; also its dedupe mark
    recent:<tenant>      the latest references
    counts:<tenant>      how many messages have reached each state
    sessions:<tenant>    sessions by last activity
    active:<tenant>      sessions that are queued or running
    ready:<tenant>       sessions that wait for one of the tenant's slots
    holders:<tenant>     the active sessions, by a hash of whose turn each is
    passed:<tenant>      likewise, those that wait because that person has their share of slots
    session:<id>         state, ledger position and settings
    mailbox:<id>         entries not yet consumed
    ledger:<id>          the history's latest rows, unless the chat is idle
    transcript:<id>      what was written and sent, until it moves to a file
    outboxes:<tenant>    routes with letters waiting
    outbox:<route>       letters not yet delivered
    progress:<route>     the first letter's parts, and how many are sent
    held:<route>         letters that wait for a reply window to open
    dead:<tenant>        letters given up
    table:<name>/<scope> a `Table`
    flag:<name>          a `Flags` value
"""

FORMAT = "pg:format"
SETTINGS = "pg:settings"
ROSTER, BOT_IDS = "pg:roster", "pg:bot-ids"
DUE = "pg:due"
WAITS = "pg:waits"
QUEUE = "pulsegate"
IDLE = "idle"
"""The kind of the chore that moves a quiet chat to its files."""


def key(kind: str, name: str) -> str:
    return f"pg:{kind}:{name}"


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
