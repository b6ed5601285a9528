"""Which features there are, and what each is given."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from gateway.config.load import build
from gateway.config.schema import Config
from gateway.core.gateway import Gateway
from gateway.core.run_kinds import TASK
from gateway.features.actions.feature import Actions
from gateway.features.approvals.feature import ApprovalsFeature
from gateway.features.approvals.service import Approvals
from gateway.features.browser.feature import Browsers
from gateway.features.connections.feature import ConnectionsFeature
from gateway.features.connections.service import Connections
from gateway.features.files.feature import Files
from gateway.features.handover.feature import HandoverChat
from gateway.features.heartbeats.feature import Heartbeats
from gateway.features.history.feature import History
from gateway.features.knowledge.feature import KnowledgeChat
from gateway.features.knowledge.service import KnowledgeFiles
from gateway.features.loop_guard.feature import LoopGuard
from gateway.features.mcp.feature import McpServers
from gateway.features.media.feature import MediaMaking
from gateway.features.memory.feature import Memories
from gateway.features.outside.feature import OutsideContent
from gateway.features.overhearing.feature import Overhearing
from gateway.features.plugins.feature import Plugins
from gateway.features.privacy.feature import Privacy
from gateway.features.profile.feature import ProfileFeature
from gateway.features.schedules.feature import Schedules
from gateway.features.services import Services
from gateway.features.site.feature import SiteChat
from gateway.features.skills.feature import TaughtSkills
from gateway.features.staff.feature import Staff
from gateway.features.tasks.feature import BackgroundTasks
from gateway.features.team.feature import Teamwork
from gateway.features.telemetry.feature import Telemetry
from gateway.features.tools.feature import Tools
from gateway.features.triggers.feature import Triggers
from gateway.features.unanswered.feature import Unanswered
from gateway.features.undo.feature import Undo
from gateway.features.usage.feature import UsageFeature
from gateway.features.watches.feature import Watches
from gateway.features.web_search.feature import WebSearch
from gateway.features.workbench.feature import Workbenches
from gateway.store.store import Store
from gateway.web.api.turns import ApiTurns


def install(gateway: Gateway) -> Services:
    """Features join a turn in the order in which they are added, after the core's own."""
    add = gateway.add
    add(UsageFeature(gateway))
    history = History(gateway)
    memories = add(Memories(gateway, history.speakers))
    knowledge = KnowledgeFiles(gateway, memories.indexes, memories.knowledge)
    add(KnowledgeChat(gateway, knowledge))
    unanswered = add(Unanswered(gateway, memories.knowledge))  # After memory finds passages.
    add(history)
    add(Privacy(gateway, history))
    add(Undo(gateway, history))
    add(ProfileFeature(gateway))
    add(Files(gateway))
    add(Schedules(gateway))
    add(Watches(gateway))
    add(Teamwork(gateway))
    add(Overhearing(gateway))
    add(Triggers(gateway))
    add(HandoverChat(gateway))
    add(Staff(gateway))
    add(SiteChat(gateway))
    add(ApiTurns(gateway))
    add(Telemetry(gateway))
    approvals = Approvals(gateway)
    tasks = add(BackgroundTasks(gateway, approvals))
    tools = add(Tools(gateway))
    add(Workbenches(gateway))
    add(TaughtSkills(gateway))
    add(WebSearch(gateway))
    add(Browsers(gateway))
    add(MediaMaking(gateway))
    connections = Connections(gateway)
    add(ConnectionsFeature(gateway, connections))
    mcp = add(McpServers(gateway, tools, connections, approvals.allowed))
    add(Plugins(gateway))
    add(Actions(gateway))
    add(ApprovalsFeature(gateway, approvals, resumers={TASK.name: tasks.go_on}))
    add(OutsideContent(gateway))
    add(Heartbeats(gateway))
    add(gateway.bot_removal)  # After hand-over, which goes on until the bot has left.
    add(LoopGuard(gateway))
    return Services(
        approvals=approvals,
        indexes=memories.indexes,
        connections=connections,
        mcp=mcp,
        knowledge=knowledge,
        tools=tools,
        unanswered=unanswered,
    )


class InstalledGateway(Gateway):
    def __init__(self, config: Config, store: Store) -> None:
        super().__init__(config, store)
        self.services = install(self)


@asynccontextmanager
async def open_gateway(config: Config, store: Store) -> AsyncIterator[InstalledGateway]:
    gateway = InstalledGateway(config, store)
    try:
        await gateway.open()
        yield gateway
    finally:
        await gateway.close()


def config_warnings(config: Config) -> list[str]:
    """What is valid yet unlikely to be meant. Nothing is contacted."""
    gateway = InstalledGateway(config, Store.unconnected(config.gateway.data_dir))
    return [warning for feature in gateway.features for warning in feature.warnings(config)]


def tool_names() -> Collection[str]:
    """Of every feature, for a config to be checked against before there is a gateway."""
    config = build({"models": {"default": {"model": "none"}}, "tenants": {"home": {}}})
    return InstalledGateway(config, Store.unconnected(config.gateway.data_dir)).tools.keys()
