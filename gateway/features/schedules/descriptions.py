"""A stored job, in words. Nothing here comes from the model but the job's own text."""

from cronsim import CronSim

from gateway.config.sentences import ENGLISH
from gateway.config.timing import Timing
from gateway.core.people import phrasing
from gateway.core.people.profiles import Audience
from gateway.store.schedules import Job

_GIST_CHARS = 120
_CRON_LOCALES = {"es": "es_ES", "pt": "pt_PT", "fr": "fr_FR", "de": "de_DE"}


def describe(to: Audience, job: Job) -> str:
    if job.next_run is None:
        state = to.say("schedule_paused" if job.paused else "schedule_over")
    else:
        state = to.say("schedule_next", time=local_time(job.timing, job.next_run, to.language))
    if job.failing:
        state += f" {to.say('schedule_is_failing')}"
    return to.say("schedule_job", id=job.id, text=gist(job), timing=how_often(to, job), state=state)


def how_often(to: Audience, job: Job) -> str:
    timing = job.timing
    if timing.cron:
        return to.say("schedule_cron", words=_cron_in_words(timing, to.language))
    if timing.every:
        return to.say("schedule_every", interval=phrasing.span(timing.every, to.language))
    return to.say("schedule_once")


def local_time(timing: Timing, moment: float, language: str = ENGLISH) -> str:
    return f"{phrasing.moment(timing.local(moment), language)} {timing.zone}"


def gist(job: Job) -> str:
    text = " ".join(job.text.split())
    return text if len(text) <= _GIST_CHARS else f"{text[: _GIST_CHARS - 1]}…"


def _cron_in_words(timing: Timing, language: str) -> str:
    """The library that runs the expression explains it too, but only in English."""
    if language == ENGLISH:
        return CronSim(timing.cron, timing.local(0)).explain()
    from cron_descriptor import ExpressionDescriptor, Options

    options = Options(locale_code=_CRON_LOCALES[language], use_24hour_time_format=True)
    return str(ExpressionDescriptor(timing.cron, options).get_description())
