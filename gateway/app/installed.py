"""The features, in the order in which they equip a run."""

from gateway.app.bot_removal import BotRemoval
from gateway.app.repair_notices import Repairs
from gateway.app.store_watch import StoreWatch
from gateway.core.aof_rewrite import AofRewrite
from gateway.core.delivery.delivery_reports import DeliveryReports
from gateway.core.delivery.media_links import MediaLinks
from gateway.core.delivery.reply_windows import ReplyWindows
from gateway.core.feature import Feature
from gateway.core.identity.identities import Identities
from gateway.core.people.pairing import Pairing
from gateway.core.shares import Shares
from gateway.core.turns.chat import Chat
from gateway.core.turns.commands import Commands
from gateway.features.approvals.commands import Approving
from gateway.features.approvals.decisions import Decisions
from gateway.features.approvals.service import Approvals
from gateway.features.files.assets import SessionAssets
from gateway.features.files.inbound import InboundFiles
from gateway.features.files.outbound import OutboundFiles
from gateway.features.handover.feature import HandingOver
from gateway.features.heartbeats.commands import AlertCommands
from gateway.features.heartbeats.feature import Ticks
from gateway.features.heartbeats.overview import Heartbeats
from gateway.features.heartbeats.timers import HeartbeatTimers
from gateway.features.history.compaction import Compaction
from gateway.features.history.guests import Guests
from gateway.features.history.speakers import Speakers
from gateway.features.loop_guard.feature import LoopGuard
from gateway.features.memory.index_upkeep import Indexing
from gateway.features.memory.indexes import TenantIndexes
from gateway.features.memory.knowledge import KnowledgeFolders
from gateway.features.memory.learning import Learning
from gateway.features.memory.notes import Withdrawal
from gateway.features.memory.recall import Recall
from gateway.features.outside.feature import OutsideContent
from gateway.features.privacy.erase import Erasure
from gateway.features.privacy.forget_command import Forgetting
from gateway.features.privacy.retention import Retention
from gateway.features.schedules.clock_correction import Correcting
from gateway.features.schedules.declared import DeclaredSchedules
from gateway.features.schedules.feature import ScheduleChat
from gateway.features.schedules.results import RunResults
from gateway.features.schedules.run import Running
from gateway.features.schedules.timers import Firing
from gateway.features.tasks.feature import BackgroundTasks
from gateway.features.telemetry.feature import Timings, Traces
from gateway.features.tools.feature import Tools
from gateway.features.tools.file_versions import OldVersions
from gateway.features.triggers.feature import Triggers
from gateway.features.usage.feature import UsageCommand, UsageInLastWrite
from gateway.web.api.turns import ApiTurns

FEATURES: tuple[type[Feature], ...] = (
    Identities,
    Chat,
    Commands,
    Pairing,
    ReplyWindows,
    DeliveryReports,
    MediaLinks,
    Shares,
    StoreWatch,
    UsageCommand,
    UsageInLastWrite,
    SessionAssets,
    Speakers,
    TenantIndexes,
    KnowledgeFolders,
    Recall,
    Compaction,
    Guests,
    Learning,
    Indexing,
    Erasure,
    Withdrawal,
    Forgetting,
    Retention,
    AofRewrite,
    InboundFiles,
    OutboundFiles,
    ScheduleChat,
    DeclaredSchedules,
    Firing,
    Correcting,
    Running,
    RunResults,
    Triggers,
    HandingOver,
    ApiTurns,
    Timings,
    Traces,
    # `Tools` must see every tool that is added, and `Decisions` narrows what it leaves.
    BackgroundTasks,
    Tools,
    Approvals,
    Approving,
    Decisions,
    OutsideContent,
    OldVersions,
    HeartbeatTimers,
    Ticks,
    AlertCommands,
    Heartbeats,
    BotRemoval,
    LoopGuard,
    Repairs,
)
