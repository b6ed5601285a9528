"""One request for a page. Pages reach tenants only through this, so only those that it may see."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar
from urllib.parse import quote, unquote

from aiohttp import web

from agent.messages import new_id
from gateway.config.tenant import Tenant
from gateway.core.gateway import Gateway
from gateway.core.people.names import Label
from gateway.features.handover.history import may_read
from gateway.features.services import Services
from gateway.ids import reference
from gateway.records import Actor
from gateway.store.outboxes import DeadLetter
from gateway.store.reports import Load
from gateway.web.auth import PRINCIPAL
from gateway.web.console.login import csrf_token, set_cookie
from gateway.web.console.responses import field, html, not_found

PAGE_ROWS = 50

_NOTE = "pulsegate-note"
_LONGEST_SEARCH = 200

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Paged(Generic[T]):
    rows: Sequence[T]
    number: int
    has_more: bool


class Visit:
    def __init__(self, gateway: Gateway, services: Services, request: web.Request) -> None:
        self.services = services
        self.gateway, self.store, self.config = gateway, gateway.store, gateway.config
        self.request, self.principal = request, request[PRINCIPAL]
        label = request.match_info.get("tenant")
        name = self.config.key_of(label) if label else self.principal.tenant
        if (label or name) and not (self.principal.sees(name) and name in self.config.tenants):
            raise not_found()
        self.scope = self.config.tenants.get(name)
        """The tenant that the page is about. None on the operator's pages about all of them."""
        self.names = [name] if name else self.principal.tenants(self.config)
        self.base = self.url(name) if name else "/"
        self.search = request.query.get("q", "").strip()[:_LONGEST_SEARCH]
        self.csrf = csrf_token(request)
        self.once = new_id()
        """Tells this page's forms from those of any other showing of it."""
        self.called: dict[tuple[str, str], Label] = {}
        self._loads: dict[str, Load] | None = None

    def __getitem__(self, part: str) -> str:
        """A variable part of the path."""
        return self.request.match_info[part]

    @property
    def tenant(self) -> Tenant:
        assert self.scope, "the route is under /t/{tenant}"
        return self.scope

    @property
    def is_client(self) -> bool:
        """A client sees what it is charged, and never the cost."""
        return self.principal.kind != "operator"

    @property
    def markup(self) -> float:
        """For showing what one of the tenant's calls cost."""
        return self.tenant.billing.markup if self.is_client else 1

    async def actor(self) -> Actor:
        actor = await self.gateway.people.named(self.tenant, self.principal.person)
        assert actor, "whoever opens pages is a built-in owner, or one of the tenant's people"
        return actor

    async def sees_conversation(self, session: str) -> bool:
        """Staff see only guests', and only where the tenant allows that."""
        if self.principal.kind != "staff":
            return True
        return await may_read(self.gateway, self.tenant, await self.actor(), session)

    async def require_conversation(self, session: str) -> None:
        if not await self.sees_conversation(session):
            raise not_found()

    async def having(self, amount: Callable[[Load], int]) -> dict[str, int]:
        """The tenants that have any of something, and how many."""
        return {name: n for name, load in (await self.loads()).items() if (n := amount(load))}

    def number(self, name: str, default: int) -> int:
        written = self.request.query.get(name, "")
        return int(written) if written.isdecimal() and len(written) < 12 else default

    @property
    def page_number(self) -> int:
        return max(self.number("page", 1), 1)

    def paged(self, rows: Sequence[T], size: int = PAGE_ROWS) -> Paged[T]:
        """Past the end, as after dealing with a page's last row, this gives the last page."""
        number = max(min(self.page_number, -(-len(rows) // size)), 1)
        return Paged(rows[(number - 1) * size : number * size], number, len(rows) > number * size)

    async def gathered(
        self, sizes: dict[str, int], read: Callable[[str], Awaitable[Sequence[T]]]
    ) -> Paged[T]:
        """A page of all the tenants' rows in turn. Only the tenants on that page are read."""
        places = self.paged(range(sum(sizes.values())))
        skipped, rows = (places.number - 1) * PAGE_ROWS, list[T]()
        for name, size in sizes.items():
            if skipped < size and len(rows) < PAGE_ROWS:
                rows += (await read(name))[skipped:]
            skipped = max(skipped - size, 0)
        return Paged(rows[:PAGE_ROWS], places.number, places.has_more)

    def url(self, tenant: str) -> str:
        """Of its front page."""
        return f"/t/{quote(self.config.name_of(tenant), safe='')}/"

    def link(self, **query: str | int) -> str:
        """This page, with other values in its query."""
        return str(self.request.rel_url.update_query(query))

    async def show(self, template: str, /, **values: object) -> web.Response:
        loads = (await self.loads()).values()
        badges = {
            "approvals": sum(load.approvals + load.pairings for load in loads),
            "handovers": sum(load.handovers for load in loads),
            "dead-letters": sum(load.dead_letters for load in loads),
        }
        # A page that is only being kept up to date must leave another tab's note alone.
        left = "" if "X-Poll" in self.request.headers else self.request.cookies.get(_NOTE, "")
        tone, _, note = unquote(left).partition(" ")
        response = await html(template, visit=self, badges=badges, note=note, tone=tone, **values)
        if left:
            response.del_cookie(_NOTE)
        return response

    def leave_note(self, response: web.Response, tone: Literal["good", "warn"], note: str) -> None:
        """For the next page's banner."""
        set_cookie(self.request, response, _NOTE, quote(f"{tone} {note[:300]}", safe=""), 30)

    async def form_id(self) -> str:
        """The same when the same form is sent again with the same values. A script's has none."""
        if not await field(self.request, "once"):
            return ""
        form = (await self.request.post()).items()
        values = [repr((k, v.filename if isinstance(v, web.FileField) else v)) for k, v in form]
        return reference(self.csrf, self.request.raw_path, *values)

    async def meet(self, people: Iterable[tuple[str, str]]) -> None:
        """Put in `called` the names behind these ids, each given after its tenant's name."""
        ids = defaultdict(set)
        for tenant, who in people:
            ids[tenant].add(who)
        for tenant, its_ids in ids.items():
            names = await self.gateway.names.of(self.config.tenants[tenant], its_ids)
            self.called |= {(tenant, who): name for who, name in names.items()}

    async def title(self, who: str) -> str:
        """One of the tenant's people, for a note."""
        return str((await self.gateway.names.of(self.tenant, [who]))[who])

    async def loads(self) -> dict[str, Load]:
        if self._loads is None:
            self._loads = await self.store.reports.loads(self.names)
            if (own := self._loads.get(name := self.principal.tenant)) and own.dead_letters:
                visible = len(await self.dead_letters(name))
                self._loads[name] = own.model_copy(update={"dead_letters": visible})
        return self._loads

    async def dead_letters(self, tenant: str) -> list[DeadLetter]:
        """The operator's notices go by one tenant's bot, yet tell of all the others."""
        found = await self.store.outboxes.dead(tenant)
        is_operator = self.principal.kind == "operator"
        return [each for each in found if is_operator or not each.letter.for_operator]


Page = Callable[[Visit], Awaitable[web.StreamResponse]]
