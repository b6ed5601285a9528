"""A model that makes whichever call a message spells out, and then repeats the result."""

import json
import re

import psutil

from tests.fakes.model import call, last_result, last_user_text, text_of
from tests.waiting import until


def do(tool, **arguments):
    return f"do {tool} {json.dumps(arguments)}"


def bash(command, **more):
    return do("bash", command=command, **more)


def obey(body):
    if (result := last_result(body)) is not None:
        return f"result:\n```\n{result}\n```"
    if order := re.search(r"do ([\w-]+) (\{.*\})$", last_user_text(body), re.S):
        return call(order[1], **json.loads(order[2]))
    return f"echo: {last_user_text(body)}"


def offered(body):
    return {tool["function"]["name"] for tool in body.get("tools", [])}


def transcript(body):
    return "\n".join(map(text_of, body["messages"]))


def id_in(request):
    return re.search(r"Approval needed \((\w+)\)", request)[1]


async def heard(platform, chat, words):
    """The first message in the chat with these words, once there is one."""
    return await until(lambda: next((r for r in platform.replies(chat) if words in r), None))


def workspace(site, session="person:ada", tenant="acme"):
    return site.data_dir / "tenants" / tenant / "workspaces" / session


def running(*argv):
    """The live processes whose command line ends with these words."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if tuple((process.info["cmdline"] or [])[-len(argv) :]) == argv
    ]


def install(folder, name, files=()):
    skill = folder / name
    skill.mkdir(parents=True)
    text = f"---\nname: {name}\ndescription: How to {name}\n---\nSteps to {name}."
    for file, content in {"SKILL.md": text, **dict(files)}.items():
        (skill / file).write_text(content)
