"""A stored job, in words. Nothing here comes from the model but the job's own text."""

import time

from cronsim import CronSim

from gateway.config.sentences import ENGLISH
from gateway.config.timing import Timing, Trip
from gateway.core.people import phrasing
from gateway.core.people.profiles import Audience
from gateway.store.schedules import Job

_CRON_LOCALES = {"es": "es_ES", "pt": "pt_PT", "fr": "fr_FR", "de": "de_DE"}


def describe(to: Audience, job: Job) -> str:
    if job.next_run is None:
        state = to.say("schedule_paused" if job.paused else "schedule_over")
    else:
        due = local_time(job.timing, job.next_run, to.language)
        state = to.say("schedule_deadline" if job.awaits else "schedule_next", time=due)
    if job.failing:
        state += f" {to.say('schedule_is_failing')}"
    values = {"id": job.id, "text": job.gist, "timing": how_often(to, job), "state": state}
    lines = [to.say("schedule_job", **values)]
    trips = (trip for trip in job.timing.trips if trip.end > time.time() and not job.nags)
    lines += [away(to, trip, "schedule_follows") for trip in trips]
    if job.to:
        lines.append(to.say("schedule_for", person=to.tenant.name_of(job.to)))
    if job.shared:
        lines.append(to.say("schedule_shared"))
    if job.kind == "watch":
        lines.append(
            to.say("schedule_watches_page" if job.url else "schedule_watches", url=job.url)
        )
    if job.once:
        lines.append(to.say("schedule_watches_once"))
    return "\n".join(lines)


def away(to: Audience, trip: Trip, sentence: str = "schedule_trip") -> str:
    start, end = (
        phrasing.moment_at(moment, trip.zone, to.language) for moment in (trip.start, trip.end)
    )
    return to.say(sentence, zone=trip.zone, start=start, end=end)


def how_often(to: Audience, job: Job) -> str:
    timing = job.timing
    if job.awaits:
        return to.say("schedule_awaits", count=len(job.heard), all=len(job.awaits))
    if timing.cron:
        words = to.say("schedule_cron", words=_cron_in_words(timing, to.language))
    elif timing.every:
        words = to.say("schedule_every", interval=phrasing.period(timing.every, to.language))
    else:
        words = to.say("schedule_once")
    if timing.end:
        end = phrasing.moment_at(timing.end, timing.zone, to.language)
        return to.say("schedule_until", timing=words, end=end)
    return to.say("schedule_until_done", timing=words) if job.nags else words


def local_time(timing: Timing, moment: float, language: str = ENGLISH) -> str:
    local = timing.local(moment)
    return f"{phrasing.moment(local, language)} {local.tzinfo}"


def _cron_in_words(timing: Timing, language: str) -> str:
    """The library that runs the expression explains it too, but only in English."""
    if language == ENGLISH:
        return CronSim(timing.cron, timing.local(0)).explain()
    from cron_descriptor import ExpressionDescriptor, Options

    options = Options(locale_code=_CRON_LOCALES[language], use_24hour_time_format=True)
    return str(ExpressionDescriptor(timing.cron, options).get_description())
