"""Messages that could not be delivered."""

from aiohttp import web

from agent.sessions.trimming import gist
from gateway.core.delivery.letters import resend
from gateway.records import Letter
from gateway.store.change import Change
from gateway.store.store import Store
from gateway.web.console.formats import addressee
from gateway.web.console.forms import Done
from gateway.web.console.responses import Trouble, field
from gateway.web.console.visit import Visit

_PEOPLE_NAMED = 3


async def dead(visit: Visit) -> web.Response:
    sizes = await visit.having(lambda load: load.dead_letters)
    page = await visit.gathered(sizes, visit.dead_letters)
    await visit.meet((each.letter.tenant, addressee(each.letter)) for each in page.rows)
    # A letter's secrets are masked only as it is sent.
    return await visit.show("letters", page=page, mask=visit.config.masker.mask)


async def act(visit: Visit) -> Done:
    """On one letter, or on "all" that the form lists, oldest first."""
    tenant, is_resend = visit.tenant.name, visit["fate"] == "resend"
    ids = (await field(visit.request, "id")).split() if visit["id"] == "all" else [visit["id"]]
    letters = [each.letter for each in reversed(await visit.dead_letters(tenant))]
    deal = resend if is_resend else _discard
    dealt = [e for e in letters if e.id in ids and await deal(visit.store, tenant, e.id)]
    if not dealt:
        raise Trouble(409, "That letter is not here", "Someone has dealt with it. Reload the list.")
    fate = "Being sent again" if is_resend else "Discarded"
    return Done(note=f"{fate}: {await _in_words(visit, dealt)}.", then="dead-letters")


async def _in_words(visit: Visit, letters: list[Letter]) -> str:
    people = list(dict.fromkeys(map(addressee, letters)))
    names = [await visit.title(each) for each in people[:_PEOPLE_NAMED]]
    to = ", ".join(names) + (" and others" if people[_PEOPLE_NAMED:] else "")
    if letters[1:]:
        return f"{len(letters)} letters to {to}"
    reply = letters[0].reply
    words = visit.config.masker.mask(reply.text) or ", ".join(file.name for file in reply.files)
    return f"“{gist(words, 60)}” to {to}"


async def _discard(store: Store, tenant: str, letter_id: str) -> bool:
    while await store.outboxes.exhume(change := Change(), tenant, letter_id):
        if await store.commit(change):
            return True
    return False
