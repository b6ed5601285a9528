from gateway.feature import Feature
from gateway.proactive.schedules.chat import ScheduleChat
from gateway.proactive.schedules.correcting import Correcting
from gateway.proactive.schedules.declared import DeclaredSchedules
from gateway.proactive.schedules.firing import Firing
from gateway.proactive.schedules.results import Results
from gateway.proactive.schedules.running import Running
from gateway.proactive.schedules.triggers import Triggers

FEATURES: tuple[type[Feature], ...] = (
    ScheduleChat,
    DeclaredSchedules,
    Firing,
    Correcting,
    Running,
    Results,
    Triggers,
)
