"""The web console."""

from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.core.gateway import Gateway
from gateway.features.services import Services
from gateway.web.auth import ACCESS, Browser
from gateway.web.console import (
    approvals,
    conversations,
    handovers,
    heartbeats,
    instructions,
    knowledge,
    letters,
    messages,
    people,
    schedules,
    spend,
    staff_record,
    tenants,
)
from gateway.web.console.chat import WebChats, as_guest
from gateway.web.console.forms import Action, submit
from gateway.web.console.login import Logins
from gateway.web.console.responses import allow_uploads, explain_trouble, protect, redirect
from gateway.web.console.visit import Page, Visit

_LISTS: dict[str, Page] = {
    "approvals": approvals.waiting,
    "handovers": handovers.open_ones,
    "dead-letters": letters.dead,
    "heartbeats": heartbeats.listed,
    "schedules": schedules.listed,
    "spend": spend.charted,
    "spend.csv": spend.as_csv,
}
"""Each is served for one tenant, and for all that the visitor may see."""

_FOR_STAFF = ("handovers", "conversations")
"""The parts of a tenant's console that staff reach. Any other is its owners' alone."""


def mount(app: web.Application, gateway: Gateway, services: Services) -> None:
    """Add the pages. `app[ACCESS]` takes their way to know a browser, and their open routes."""
    access = app[ACCESS]
    logins, chats = Logins(gateway, access), WebChats()
    access.browser = Browser(logins.identify, logins.turn_away)
    app.middlewares.insert(0, allow_uploads)
    app.middlewares.insert(0, explain_trouble)
    app.on_response_prepare.append(protect)
    app.on_shutdown.append(chats.hang_up)
    access.leave_open(
        app.router.add_static("/static", Path(__file__).with_name("static")),
        app.router.add_get("/login", logins.form),
        app.router.add_post("/login", logins.log_in),
        app.router.add_get("/login/{secret}", logins.link_form),
        app.router.add_post("/login/{secret}", logins.log_in_by_link),
    )
    access.open_to_staff(app.router.add_post("/logout", logins.log_out))

    def served(page: Page) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            return await page(Visit(gateway, services, request))

        return handle

    pages = _LISTS | {
        "": tenants.one,
        "messages": messages.recent,
        "messages/{reference}": messages.path,
        "conversations": conversations.listed,
        "conversations/{session}": conversations.one,
        "people": people.listed,
        "handovers/{code}": handovers.one,
        "handovers/{code}/files/{id}": handovers.file,
        "staff-record": staff_record.listed,
        "heartbeats/{name}": heartbeats.one,
        "chat": chats.page,
        "chat/files/{id}": chats.download,
        "try": as_guest(chats.page),
        "try/files/{id}": as_guest(chats.download),
        "instructions": instructions.shown,
        "knowledge": knowledge.listed,
        "knowledge/file": knowledge.download,
        "unanswered": knowledge.unanswered,
    }
    actions: dict[str, Action] = {
        "approvals/{id}/{verdict:approve|always|deny}": approvals.decide,
        "allowed/{tool}/take-back": approvals.take_back,
        "pairing/{code}/{role:guest|member}": approvals.let_in,
        "unpair": people.unpair,
        "people/role": people.give_role,
        "people/block": people.block,
        "people/unblock": people.unblock,
        "instructions": instructions.save,
        "instructions/restore": instructions.restore,
        "knowledge/delete": knowledge.delete,
        "knowledge/readers": knowledge.choose_readers,
        "unanswered/answer": knowledge.answer,
        "unanswered/dismiss": knowledge.dismiss,
        "handovers/{code}/{step:take|answer|hand-back}": handovers.act,
        "conversations/{session}/step-in": handovers.step_in,
        "dead-letters/{id}/{fate:resend|discard}": letters.act,
        "heartbeats/{name}/wake": heartbeats.wake,
        "schedules/{id}/{action:pause|resume|cancel}": schedules.change,
    }
    posts: dict[str, Page] = {path: partial(submit, action) for path, action in actions.items()}
    posts |= {"chat": chats.send, "chat/listen": chats.listen}
    posts |= {"try": as_guest(chats.send), "try/listen": as_guest(chats.listen)}
    posts |= {"knowledge/upload": knowledge.upload}
    access.open_to_staff(app.router.add_get("/", served(_front_page)))
    for path, page in _LISTS.items():
        app.router.add_get(f"/{path}", served(page))
    for add, routes in ((app.router.add_get, pages), (app.router.add_post, posts)):
        for path, page in routes.items():
            route = add(f"/t/{{tenant}}/{path}", served(page))
            if path.partition("/")[0] in _FOR_STAFF:
                access.open_to_staff(route)


async def _front_page(visit: Visit) -> web.StreamResponse:
    if visit.principal.kind == "staff":
        return redirect(f"{visit.base}handovers")
    return await tenants.everyone(visit)
