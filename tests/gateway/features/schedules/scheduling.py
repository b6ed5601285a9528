"""What the tests of schedules share."""

import json
import time

from gateway.features.schedules.service import list_schedules
from tests.site import ADA
from tests.waiting import until

MONDAY = "2027-03-01 08:00:00+00:00"


async def use(site, tool, asker=ADA, /, *, on=None, room=None, thread=None, **arguments):
    """Have the model call a tool for the asker. Return the tool's result."""
    platform, model = on or site.platform, site.model
    sender = platform.user(asker)
    before = platform.replies(room or sender).count("Done.")
    model.will_call(tool, **arguments)
    model.will_say("Done.")
    await platform.say(sender, "Please see to it.", room=room, thread=thread)
    await until(lambda: platform.replies(room or sender).count("Done.") > before)
    return tool_result(model)


def tool_result(model):
    return next(m for m in reversed(model.requests[-1]["messages"]) if m["role"] == "tool")[
        "content"
    ]


async def jobs(site):
    return await list_schedules(site.gateway, "acme")


async def job_where(site, condition):
    async def found():
        return next(filter(condition, await jobs(site)), None)

    return await until(found)


async def result_is(site, clock, run, delivery):
    """Move the clock on, a look at a time, until a job's last result is that."""

    async def found():
        results = [job.last for job in await jobs(site) if job.last]
        if any((last.run, last.delivery) == (run, delivery) for last in results):
            return True
        clock.advance(0.2)
        return False

    await until(found)


async def pass_to(site, clock, moment):
    """Move the clock, and wait until all that fell due has been dealt with."""
    clock.move_to(moment) if isinstance(moment, str) else clock.advance(moment)

    async def none_due():
        return all((job.next_run or 1e18) > time.time() for job in await jobs(site))

    await until(none_due)
    await site.drain()


def tools_in(request):
    return [each["function"]["name"] for each in request.get("tools", [])]


def prompt_of(request):
    return json.dumps(request["messages"], ensure_ascii=False)
