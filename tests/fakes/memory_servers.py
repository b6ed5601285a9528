"""CortexDB's memory calls behind gRPC and, when this is run as a script, behind MCP."""

import json
import os
import re
import socket
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


class Brain:
    """Buckets by user, keyword search and paged listing. `KeyError` is "not found"."""

    def __init__(self, page=500):
        self.records, self.words, self.page = {}, {}, page

    def save(self, memory_id, content, scope="", user_id="", metadata=None, importance=0.0):
        if not memory_id or not content.strip():
            raise ValueError("memory_id and content are required")
        self.records[memory_id] = {
            "id": memory_id,
            "user_id": _bucket(scope, user_id),
            "metadata": {"kind": "memory"},
        }
        return self.update(memory_id, content, metadata, importance)

    def update(self, memory_id, content, metadata=None, importance=0.0):
        record = self.records[memory_id]
        record |= {"content": content, "importance": importance}
        record["metadata"] |= metadata or {}
        self.words[memory_id] = _words(content)
        return {"memory": record}

    def get(self, memory_id):
        return {"memory": self.records[memory_id]}

    def delete(self, memory_id):
        del self.records[memory_id], self.words[memory_id]
        return {"memory_id": memory_id, "deleted": True}

    def search(self, query, scope="", user_id="", top_k=5):
        if not query.strip():
            raise ValueError("empty text")
        bucket, wanted = _bucket(scope, user_id), _words(query)
        hits = [
            {"memory": record, "score": len(shared)}
            for id_, record in list(self.records.items())
            if record["user_id"] == bucket and (shared := wanted & self.words[id_])
        ]
        return {"results": sorted(hits, key=lambda hit: -hit["score"])[:top_k]}

    def list_all(self, limit=500, cursor="0"):
        start = int(cursor)
        end = start + min(limit, self.page)
        more = {"truncated": True, "next_cursor": str(end)} if end < len(self.records) else {}
        return {"memories": list(self.records.values())[start:end] or None} | more


def _words(text):
    return set(re.findall(r"\w+", text.lower()))


def _bucket(scope, user_id):
    if scope not in ("", "global", "user") or (scope == "user" and not user_id):
        raise ValueError("unsupported scope, or no user_id for the user scope")
    return "" if scope == "global" else user_id


@contextmanager
def cortex_server(token, brain=None):
    """Yield the address of a loopback server that is built from the client's own stubs."""
    import grpc
    from cortexdb_client import proto
    from cortexdb_client._pb.cortexdb.v1 import memory_pb2_grpc, tools_pb2_grpc
    from google.protobuf.json_format import MessageToDict, ParseDict

    brain = brain or Brain()

    def rpc(work, response):
        def handle(_, request, context):
            if dict(context.invocation_metadata()).get("authorization") != f"Bearer {token}":
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "invalid token")
            if context.time_remaining() > 3600:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the call has no deadline")
            try:
                answer = work(**MessageToDict(request, preserving_proto_field_name=True))
            except KeyError:
                context.abort(grpc.StatusCode.NOT_FOUND, "not found")
            except (ValueError, TypeError) as error:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
            return ParseDict(answer, response())

        return handle

    def call_tool(name, args_json):
        work = {"memory_list_all": brain.list_all}[name]
        return {"result_json": json.dumps(work(**json.loads(args_json)))}

    class Memories(memory_pb2_grpc.MemoryServiceServicer):
        SaveMemory = rpc(brain.save, proto.SaveMemoryResponse)
        UpdateMemory = rpc(brain.update, proto.SaveMemoryResponse)
        GetMemory = rpc(brain.get, proto.GetMemoryResponse)
        DeleteMemory = rpc(brain.delete, proto.DeleteMemoryResponse)
        SearchMemory = rpc(brain.search, proto.SearchMemoryResponse)

    class Tools(tools_pb2_grpc.ToolsServiceServicer):
        CallTool = rpc(call_tool, proto.CallToolResponse)

    server = grpc.server(ThreadPoolExecutor(1))
    memory_pb2_grpc.add_MemoryServiceServicer_to_server(Memories(), server)
    tools_pb2_grpc.add_ToolsServiceServicer_to_server(Tools(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def mcp_server():
    """CortexDB's tools; `notes_*`, with its own ids and shapes; and `bare_*`, with only text."""

    server, brain, notes = MCPServer("memory", log_level="CRITICAL"), Brain(), Brain()
    if seed := os.environ.get("MEMORY_SEED"):
        for record in json.loads(Path(seed).read_text()):
            brain.save(**record)
            notes.save(record["memory_id"], record["content"], metadata=record.get("metadata"))

    _add_cortexdb_tools(server, brain)
    _add_notes_tools(server, notes)
    _add_bare_tools(server)
    return server


def found(work, *arguments):
    try:
        return work(*arguments)
    except KeyError:
        raise ToolError("not found") from None


def _add_cortexdb_tools(server, brain):
    @server.tool()
    async def memory_save(
        memory_id: str, content: str, scope: str, user_id: str, metadata: dict, importance: float
    ) -> dict[str, Any]:
        return brain.save(memory_id, content, scope, user_id, metadata, importance)

    @server.tool()
    async def memory_update(
        memory_id: str, content: str, metadata: dict, importance: float
    ) -> dict[str, Any]:
        return found(brain.update, memory_id, content, metadata, importance)

    @server.tool()
    async def memory_get(memory_id: str) -> dict[str, Any]:
        return found(brain.get, memory_id)

    @server.tool()
    async def memory_delete(memory_id: str) -> dict[str, Any]:
        return found(brain.delete, memory_id)

    @server.tool()
    async def memory_search(query: str, scope: str, user_id: str, top_k: int) -> dict[str, Any]:
        return brain.search(query, scope, user_id, top_k)

    @server.tool()
    async def memory_list_all(limit: int, cursor: str = "0") -> dict[str, Any]:
        return brain.list_all(limit, cursor)


def _add_notes_tools(server, notes):
    def note(record):
        return {
            "key": record["id"],
            "body": {"text": record["content"]},
            "extra": record["metadata"],
        }

    @server.tool(structured_output=False)
    async def notes_add(text: str, extra: dict, flags: list[int]) -> str:
        if flags != [1, 2]:
            raise ToolError("wrong flags")
        return json.dumps(
            {"made": [note(notes.save(uuid.uuid4().hex, text, metadata=extra)["memory"])]}
        )

    @server.tool(structured_output=False)
    async def notes_find(q: str, n: int) -> str:
        hits = notes.search(q, top_k=n)["results"]
        return json.dumps([{"doc": note(hit["memory"]), "rank": hit["score"]} for hit in hits])

    @server.tool(structured_output=False)
    async def notes_read(key: str) -> str:
        return json.dumps(note(found(notes.get, key)["memory"]))

    @server.tool()
    async def notes_edit(key: str, text: str, extra: dict) -> None:
        found(notes.update, key, text, extra)

    @server.tool()
    async def notes_drop(key: str) -> None:
        found(notes.delete, key)

    @server.tool(structured_output=False)
    async def notes_page(skip: int) -> str:
        return json.dumps({"page": [note(r) for r in notes.list_all(25, skip)["memories"] or ()]})


def _add_bare_tools(server):
    texts = []

    @server.tool()
    async def bare_save(content: str) -> str:
        texts.append(content)
        return "Saved."

    @server.tool()
    async def bare_search(query: str) -> list[str]:
        return [text for text in texts if query.lower() in text.lower()]


@contextmanager
def mcp_over_http(token):
    """Yield the URL of that server, on loopback and behind a bearer token."""
    import uvicorn
    from starlette.responses import Response

    app = mcp_server().streamable_http_app(json_response=True)

    async def guarded(scope, receive, send):
        allowed = (b"authorization", f"Bearer {token}".encode()) in scope.get("headers", ())
        handler = app if allowed or scope["type"] != "http" else Response(status_code=401)
        await handler(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            thread.join()


NOTES_OPTIONS = {
    "tool.store": "notes_add",
    "tool.search": "notes_find",
    "tool.get": "notes_read",
    "tool.update": "notes_edit",
    "tool.delete": "notes_drop",
    "tool.list": "notes_page",
    **{f"arg.{op}.id": "key" for op in ("get", "update", "delete")},
    **{f"arg.{op}.content": "text" for op in ("store", "update")},
    **{f"arg.{op}.metadata": "extra" for op in ("store", "update")},
    "arg.search.query": "q",
    "arg.search.limit": "n",
    "arg.list.offset": "skip",
    "const.store.flags": "[1, 2]",
    "result.store.id": "made.0.key",
    "result.search.hit": "doc",
    "result.search.score": "rank",
    "result.list.items": "page",
    "field.id": "key",
    "field.content": "body.text",
    "field.metadata": "extra",
    "metadata_key": "ours",
}
MCP_COMMAND = {"command": sys.executable, "args": json.dumps(["-P", __file__])}

if __name__ == "__main__":
    mcp_server().run()
