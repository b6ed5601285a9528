"""The features, in the order in which they equip a run."""

from gateway.app.bot_removal import Leaving
from gateway.app.repair_notices import Repairs
from gateway.app.store_watch import StoreWatch
from gateway.core.aof_rewrite import Scrubbing
from gateway.core.delivery.delivery_reports import Provisional
from gateway.core.delivery.media_links import Links
from gateway.core.delivery.reply_windows import Windows
from gateway.core.feature import Feature
from gateway.core.identity.identities import Identities
from gateway.core.people.pairing import Pairing
from gateway.core.shares import Shares
from gateway.core.turns.chat import Chat
from gateway.core.turns.commands import Commands
from gateway.features.approvals.commands import Approving
from gateway.features.approvals.decisions import Decisions
from gateway.features.approvals.service import Approvals
from gateway.features.files.assets import Files
from gateway.features.files.inbound import Receiving
from gateway.features.files.outbound import Sending
from gateway.features.handover.feature import HandingOver
from gateway.features.heartbeats.commands import Hushing
from gateway.features.heartbeats.feature import Ticks
from gateway.features.heartbeats.overview import Heartbeats
from gateway.features.heartbeats.timers import Timing
from gateway.features.history.compaction import Compaction
from gateway.features.history.guests import Guests
from gateway.features.history.speakers import Speakers
from gateway.features.loop_guard.feature import Loops
from gateway.features.memory.index_upkeep import Indexing
from gateway.features.memory.indexes import Shelves
from gateway.features.memory.knowledge import KnowledgeFolders
from gateway.features.memory.learning import Learning
from gateway.features.memory.notes import Withdrawal
from gateway.features.memory.recall import Recall
from gateway.features.outside.feature import Fetching
from gateway.features.privacy.erase import Erasure
from gateway.features.privacy.forget_command import Forgetting
from gateway.features.privacy.retention import Retention
from gateway.features.schedules.clock_correction import Correcting
from gateway.features.schedules.declared import DeclaredSchedules
from gateway.features.schedules.feature import ScheduleChat
from gateway.features.schedules.results import Results
from gateway.features.schedules.run import Running
from gateway.features.schedules.timers import Firing
from gateway.features.tasks.feature import Tasks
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
    Windows,
    Provisional,
    Links,
    Shares,
    StoreWatch,
    UsageCommand,
    UsageInLastWrite,
    Files,
    Speakers,
    Shelves,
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
    Scrubbing,
    Receiving,
    Sending,
    ScheduleChat,
    DeclaredSchedules,
    Firing,
    Correcting,
    Running,
    Results,
    Triggers,
    HandingOver,
    ApiTurns,
    Timings,
    Traces,
    # `Tools` must see every tool that is added, and `Decisions` narrows what it leaves.
    Tasks,
    Tools,
    Approvals,
    Approving,
    Decisions,
    Fetching,
    OldVersions,
    Timing,
    Ticks,
    Hushing,
    Heartbeats,
    Leaving,
    Loops,
    Repairs,
)
