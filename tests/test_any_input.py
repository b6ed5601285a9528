"""The parsers of what models, programs and servers send give a result or their own error."""

import asyncio
import json
import math
import socket
import subprocess
from contextlib import suppress
from types import SimpleNamespace

from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import example, given
from hypothesis import strategies as st

from agent.lints import extraction
from agent.mcp.servers_file import load_mcp_servers
from agent.messages import Message
from agent.models.failures import classify
from agent.models.openai_sdk import OpenAiSdk
from agent.models.settings import ModelSettings
from agent.models.transport import exchange
from agent.sandbox import Grant, proxy
from agent.sessions import rows
from agent.sessions.ledger import LedgerError
from agent.skills.fetching import fetch
from channels.transport import retry_after
from gateway.config.redis_url import parse_redis_url
from gateway.features.triggers import payloads
from gateway.web.api.request import ChatRequest
from gateway.web.auth import ApiError
from tests.properties import damaged, drawn, json_values, phrases, quick

SECRET = "hunter2hunter2"
CONSTRAINTS = {
    "deliverables": [{"kind": "file", "description": "A", "satisfied_by": "write", "path": "a"}],
    "requested_actions": [{"kind": "other", "description": "Tell Ada", "satisfied_by": "bash"}],
}
SERVERS = {
    "mcpServers": {
        "local": {"command": "python a.py", "args": ["${A:-b}"], "env": {"B": 1}, "cwd": "."},
        "line": {"command": "python a.py"},
        "remote": {"type": "streamable-http", "url": "http://127.0.0.1/", "headers": {"C": "d"}},
    }
}
API_REQUEST = {
    "model": "acme",
    "messages": [
        {"role": "user", "content": "Hi"},
        {"role": "user", "content": [{"type": "text", "text": "Hello"}]},
    ],
    "stream_options": {"include_usage": True},
    "response_format": {"type": "text"},
    "tool_choice": "auto",
    "n": 1,
}
times = phrases("Sat, ", "02 Jan ", "2027 ", "10:00:00 ", "GMT", "-9999", "9" * 30, "1e999", "nan")
times |= st.builds(
    "Sat, {} Jan {} {}:00:00 {}".format,
    *[st.sampled_from(["0", "02", "2027", "9999", "9" * 30])] * 3,
    st.sampled_from(["GMT", "+2400", "-0000", "+" + "9" * 30]),
)


@quick
@given(times)
def test_any_retry_after_is_a_wait_or_none(stated):
    error = ConnectionError()
    error.response = SimpleNamespace(headers={"retry-after": stated})

    assert 0 <= (classify(error, "demo", ()).retry_after or 0) < math.inf
    assert 0 <= (retry_after({"Retry-After": stated}) or 0) < math.inf


@quick
@given(
    st.sampled_from(["redis", "rediss", "unix", "redis+sentinel"]),
    phrases("@", ":", "[", "]", "#", "?"),
    phrases("host", ":6379", ",", "/0", "/primary", "[::1]", "?", "sentinel_password=", "@"),
)
def test_any_redis_url_is_taken_or_refused_without_showing_its_password(scheme, odd, rest):
    try:
        shown = repr(parse_redis_url(f"{scheme}://:{SECRET}{odd}@{rest}"))
    except ValueError as error:
        shown = str(error)
    assert SECRET not in shown


@quick
@given(damaged([API_REQUEST]))
def test_any_api_request_has_text_or_is_refused(body):
    with suppress(ApiError):
        text = ChatRequest.parse(json.dumps(body).encode()).last_user_text()
        assert text.strip().encode()


@quick
@given(
    json_values.map(lambda value: json.dumps({"a": value}).encode()) | st.binary(max_size=20),
    phrases("{a}", "{a.0}", "{a.-1}", "{a.Hello}", "{a.²}", "{0}").map("{a}".__add__),
)
def test_any_payload_of_a_trigger_stays_on_its_line_and_in_its_quotation(body, template):
    payload = payloads.parse(body)

    quoted = payloads.quoted(text := payloads.as_text(payload))

    assert json.loads(quoted) == text
    assert not {"<", "\n"} & set(quoted)
    assert payloads.filled(template, payload, str).count("\n") == template.count("\n")


@quick
@given(phrases("```json\n", "Here: ", "<think>", "{"), damaged([CONSTRAINTS]))
def test_any_constraints_that_are_taken_name_only_tools_that_exist(preamble, fields):
    if found := extraction.parse(preamble + json.dumps(fields), {"write"}):
        named = {each.satisfied_by for each in (*found.deliverables, *found.requested_actions)}
        assert named <= {"write", ""}


@quick
@given(damaged([SERVERS]))
def test_any_list_of_mcp_servers_is_read_or_its_file_is_named(tmp_path, document):
    path = tmp_path / "mcpServers.json"
    path.write_text(json.dumps(document))
    try:
        load_mcp_servers(path, {})
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017


@quick
@given(phrases("Hello", " msg ", "1 seal ", "\\u0000"))
def test_a_row_of_a_ledger_keeps_any_words(words):
    message = Message(role="user", content=words)

    [entry] = rows.read_entries([rows.message_row(message)])

    assert entry.message == message


@quick
@given(phrases("1 ", "2 ", "msg ", "-copy ", "seal ", "salt ", "[1,2,3]", '{"role":"user"}'))
@example('1  salt {"role":"user"}')
def test_any_row_of_a_ledger_is_read_or_called_damaged(row):
    with suppress(LedgerError):
        assert (rows.read_seal(row) is None) == bool(list(rows.read_entries([row])))


async def test_a_models_events_arrive_whole_wherever_the_stream_is_cut():
    streams = st.tuples(
        st.lists(phrases("data: ", "[DONE]", "\n\n"), min_size=1, max_size=3),
        st.sampled_from(["data: {}\n\n", "data:{}\r\n\r\n", ": ping\nevent: a\ndata: {}\n\n"]),
        st.integers(1, 40),
    )

    async def answer(request):
        asked = await request.json()
        stream, size = asked["stream"].encode(), asked["size"]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for start in range(0, len(stream), size):
            await response.write(stream[start : start + size])
            await asyncio.sleep(0)
        return response

    async with RawTestServer(answer) as server:
        base = str(server.make_url("/v1"))
        sdk = OpenAiSdk(ModelSettings(model="openai/a", api_key="none", api_base=base))
        for texts, frame, size in drawn(streams, 60):
            sent, taken = [{"text": text} for text in texts], []
            events = [*(json.dumps(each, ensure_ascii=False) for each in sent), "[DONE]"]
            stream = "".join(map(frame.format, events))

            body = {"stream": stream, "size": size}
            await exchange(sdk._client, "/", body, {}, taken.append, lambda: asyncio.sleep(0))

            assert taken == [*sent, {"done": True}]
        await sdk.close()


async def test_any_request_to_a_proxy_that_grants_nothing_is_refused_in_words():
    heads = st.builds(
        "{} {}{} HTTP/1.1\r\n\r\n".format,
        st.sampled_from(["GET", "CONNECT"]),
        st.sampled_from(["", "http://"]),
        phrases("a.test", ":443", ":99999", "[", "[::1]", "@", ".", "xn--", "a" * 64),
    )
    async with proxy.serve(Grant()) as (*_, mailbox):
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as mail,
        ):
            mail.connect(mailbox)
            socket.send_fds(mail, [b"."], [listener.fileno()])
            for head in drawn(heads, 150):
                reader, writer = await asyncio.open_connection(*listener.getsockname())
                writer.write(head.encode())

                assert (await reader.readline())[:12] in (b"HTTP/1.1 400", b"HTTP/1.1 403"), head
                writer.close()


def test_a_skills_files_are_fetched_whatever_their_names_and_bytes(tmp_path):
    def git(*words):
        line = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com", *words]
        return subprocess.check_output(line, cwd=tmp_path, text=True).strip()

    names = phrases("a", " blob ").map(lambda name: name.replace("/", "").replace("\0", ""))
    drawn_files = drawn(st.tuples(names, st.binary(max_size=20)), 100)
    files = {f"n{index}{name}": data for index, (name, data) in enumerate(drawn_files)}
    files["SKILL.md"] = b"\n"
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    git("init", "--quiet")
    git("add", "--force", ".")
    git("commit", "--quiet", "--message", "Add a skill")

    fetched = fetch(str(tmp_path), git("rev-parse", "HEAD"), "")

    assert {name: file.data for name, file in fetched.items()} == files
