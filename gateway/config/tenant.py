"""A tenant's table. Each feature declares its keys in a file of its own."""

from gateway.config.actions import ActionKeys
from gateway.config.budget import SpendKeys
from gateway.config.client import ClientKeys
from gateway.config.console import ConsoleKeys
from gateway.config.files import MediaKeys
from gateway.config.handover import HandoverKeys
from gateway.config.heartbeats import HeartbeatKeys
from gateway.config.memory import MemoryKeys
from gateway.config.schedules import ScheduleKeys
from gateway.config.search import SearchKeys
from gateway.config.team import TeamKeys


class Tenant(
    ActionKeys,
    ClientKeys,
    ConsoleKeys,
    HandoverKeys,
    ScheduleKeys,
    SearchKeys,
    TeamKeys,
    HeartbeatKeys,
    SpendKeys,
    MediaKeys,
    MemoryKeys,
):
    pass
