"""A stored job, in words. Nothing here comes from the model but the job's own text."""

from cronsim import CronSim

from gateway.config.sentences import ENGLISH
from gateway.config.timing import Timing
from gateway.core.people import phrasing
from gateway.core.people.profiles import Audience
from gateway.store.schedules import Job

_CRON_LOCALES = {"es": "es_ES", "pt": "pt_PT", "fr": "fr_FR", "de": "de_DE"}


def describe(to: Audience, job: Job) -> str:
    if job.next_run is None:
        state = to.say("schedule_paused" if job.paused else "schedule_over")
    else:
        state = to.say("schedule_next", time=local_time(job.timing, job.next_run, to.language))
    if job.failing:
        state += f" {to.say('schedule_is_failing')}"
    lines = to.say("schedule_job", id=job.id, text=job.gist, timing=how_often(to, job), state=state)
    if job.awaits:
        return f"{lines}\n{to.say('schedule_awaits')}"
    if job.to:
        return f"{lines}\n{to.say('schedule_for', person=to.tenant.name_of(job.to))}"
    if job.kind == "watch":
        watches = "schedule_watches_page" if job.url else "schedule_watches"
        once = f"\n{to.say('schedule_watches_once')}" if job.once else ""
        return f"{lines}\n{to.say(watches, url=job.url)}{once}"
    return lines


def how_often(to: Audience, job: Job) -> str:
    timing = job.timing
    if timing.cron:
        words = to.say("schedule_cron", words=_cron_in_words(timing, to.language))
    elif timing.every:
        words = to.say("schedule_every", interval=phrasing.span(timing.every, to.language))
    else:
        words = to.say("schedule_once")
    if timing.end:
        end = phrasing.moment(timing.local(timing.end), to.language)
        return to.say("schedule_until", timing=words, end=end)
    return words


def local_time(timing: Timing, moment: float, language: str = ENGLISH) -> str:
    return f"{phrasing.moment(timing.local(moment), language)} {timing.zone}"


def _cron_in_words(timing: Timing, language: str) -> str:
    """The library that runs the expression explains it too, but only in English."""
    if language == ENGLISH:
        return CronSim(timing.cron, timing.local(0)).explain()
    from cron_descriptor import ExpressionDescriptor, Options

    options = Options(locale_code=_CRON_LOCALES[language], use_24hour_time_format=True)
    return str(ExpressionDescriptor(timing.cron, options).get_description())
