"""`/v1/models` and `/v1/chat/completions`. A model is a tenant."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

from aiohttp import web
from aiohttp.typedefs import Handler

from channels.local.answer import Answer
from gateway.background import wait_at_most
from gateway.config.tenant import Tenant
from gateway.core.delivery.connection import OneCall
from gateway.core.feature import Service
from gateway.core.gateway import Gateway
from gateway.core.intake.intake import LONGEST_MESSAGE
from gateway.store.change import Change
from gateway.store.clients import StoreError
from gateway.store.reports import Trace
from gateway.web.api.callers import caller, not_let_in
from gateway.web.api.idempotency import ApiCall, identify
from gateway.web.api.request import ChatRequest, read_body
from gateway.web.api.responses import Streamed, Whole
from gateway.web.api.turns import KEPT_SECONDS, address_of_call, receipt_of
from gateway.web.auth import PRINCIPAL, ApiError

_CHECK_SECONDS = 1
_UNKEYED_SECONDS = 60
"""For a retry that was already waiting when the first try was answered."""

# By a trace's detail: the status, the code, and the seconds after which to try again.
_REFUSALS = {
    "rate_minute": (429, "rate_limit_exceeded", 60),
    "rate_day": (429, "rate_limit_exceeded", 0),
    "mailbox_full": (429, "rate_limit_exceeded", 5),
    "max_budget_usd": (429, "insufficient_quota", 0),
    "message_too_long": (413, "message_too_long", 0),
}


class Completions(Service):
    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway)
        self._under_way: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/models", self._models),
            web.get("/v1/models/{name}", self._model),
            web.post("/v1/chat/completions", self._complete),
        ]

    async def _models(self, request: web.Request) -> web.Response:
        config = self.gateway.config
        names = map(config.name_of, request[PRINCIPAL].tenants(config))
        return web.json_response({"object": "list", "data": [_as_model(name) for name in names]})

    async def _model(self, request: web.Request) -> web.Response:
        return web.json_response(_as_model(self._tenant(request, request.match_info["name"]).label))

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        asked = ChatRequest.parse(body := await read_body(request))
        tenant, text = self._tenant(request, asked.model), asked.last_user_text()
        if len(text) > LONGEST_MESSAGE:
            refusal = tenant.say("message_too_long", limit=LONGEST_MESSAGE)
            raise ApiError(413, "message_too_long", refusal, param="messages")
        actor = await caller(self.gateway, tenant, request[PRINCIPAL], asked.end_user)
        call = await identify(self.store, request, f"{tenant.name}/{actor.person}", body, text)
        address, answer = address_of_call(call.id, streamed=bool(asked.stream)), Answer()
        connection = OneCall(self.gateway, tenant, actor, address, answer)
        # An address has one connection in a process, so a retry waits for the try before it.
        async with self._under_way.setdefault(call.id, asyncio.Lock()), connection.open():
            reference = await connection.send(text, call.id)
            wire = (Streamed if asked.stream else Whole)(request, asked, answer, reference)
            try:
                trace = await _ended(connection, reference, answer, wire)
                return await self._respond(call, connection, trace, answer, wire)
            except StoreError:
                return await wire.fail(_redis_is_away())

    async def _respond(
        self, call: ApiCall, connection: OneCall, trace: Trace | None, answer: Answer, wire: Whole
    ) -> web.StreamResponse:
        if trace is None:
            return await wire.fail(ApiError(500, "lost", "The message is no longer on record."))
        change = call.settle(self.store, Change(), was_taken=trace.state != "refused")
        connection.keep(change, KEPT_SECONDS if call.is_keyed else _UNKEYED_SECONDS)
        if error := _failure(trace, answer.text):
            response = await wire.fail(error)
        else:
            receipt = await receipt_of(self.store, trace.reference)
            response = await wire.finish(receipt)
        connection.received(change)
        with suppress(StoreError):
            await self.store.commit(change)
        return response

    def _tenant(self, request: web.Request, name: str) -> Tenant:
        """Another's tenant looks just like one that does not exist."""
        tenant = self.gateway.config.tenants.get(self.gateway.config.key_of(name))
        if tenant is None or not request[PRINCIPAL].sees(tenant.name):
            text = f"There is no model {name[:64]!r}. A model is a tenant: /v1/models lists yours."
            raise ApiError(404, "model_not_found", text, param="model")
        return tenant


@web.middleware
async def openai_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    if not request.path.startswith("/v1/"):
        return await handler(request)
    try:
        return await handler(request)
    except ApiError as error:
        return error.response()
    except StoreError:
        return _redis_is_away().response()
    except web.HTTPClientError as error:
        text = f"{error.reason}. This API has GET /v1/models and POST /v1/chat/completions."
        return ApiError(error.status, "unknown_url", text).response()
    except ConnectionError:
        # The caller has gone. Its turn goes on, and the answer waits for a retry.
        return web.Response(status=499)


async def _ended(connection: OneCall, reference: str, answer: Answer, wire: Whole) -> Trace | None:
    ending = asyncio.create_task(connection.ended(reference))
    ending.add_done_callback(lambda _: answer.news.set())
    try:
        while not ending.done():
            await wire.go_on()
            await wait_at_most(_CHECK_SECONDS, answer.news)
            answer.news.clear()
        return ending.result()
    finally:
        ending.cancel()


def _failure(trace: Trace, told: str) -> ApiError | None:
    """`told` is what a chat would be told. A trace's detail is for the operator alone."""
    if trace.detail in _REFUSALS:
        status, code, wait = _REFUSALS[trace.detail]
        return ApiError(status, code, told, retry_after=wait)
    if trace.state == "refused":
        return not_let_in()
    if trace.state == "cancelled":
        return ApiError(409, "cancelled", f"This message was cancelled by /stop. {told}".strip())
    if trace.state == "failed":
        text = told if trace.reference in told else f"{told} Reference: {trace.reference}"
        return ApiError(502 if trace.detail.startswith("model:") else 500, "turn_failed", text)
    return None


def _as_model(name: str) -> dict[str, object]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "pulsegate"}


def _redis_is_away() -> ApiError:
    return ApiError(503, "unavailable", "Redis is away. Try again.", retry_after=1)
