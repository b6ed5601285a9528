"""The features, in the order in which they equip a run."""

from gateway.console.api.turns import ApiTurns
from gateway.console.handover.chat import HandingOver
from gateway.console.monitoring.watching import Timings, Traces
from gateway.delivery.links import Links
from gateway.delivery.provisional import Provisional
from gateway.delivery.windows import Windows
from gateway.feature import Feature
from gateway.identity.identities import Identities
from gateway.intake.pairing import Pairing
from gateway.media.receiving import Receiving
from gateway.media.sending import Sending
from gateway.memory.compaction import Compaction
from gateway.memory.erasure import Erasure
from gateway.memory.files import Files
from gateway.memory.forgetting import Forgetting
from gateway.memory.guests import Guests
from gateway.memory.indexing import Indexing
from gateway.memory.knowledge import KnowledgeFolders
from gateway.memory.learning import Learning
from gateway.memory.notes import Withdrawal
from gateway.memory.recall import Recall
from gateway.memory.retention import Retention
from gateway.memory.scrubbing import Scrubbing
from gateway.memory.shelves import Shelves
from gateway.memory.speakers import Speakers
from gateway.proactive.heartbeats.hushing import Hushing
from gateway.proactive.heartbeats.overview import Heartbeats
from gateway.proactive.heartbeats.ticks import Ticks
from gateway.proactive.heartbeats.timing import Timing
from gateway.proactive.schedules.chat import ScheduleChat
from gateway.proactive.schedules.correcting import Correcting
from gateway.proactive.schedules.declared import DeclaredSchedules
from gateway.proactive.schedules.firing import Firing
from gateway.proactive.schedules.results import Results
from gateway.proactive.schedules.running import Running
from gateway.proactive.schedules.triggers import Triggers
from gateway.service.leaving import Leaving
from gateway.service.loops import Loops
from gateway.service.repairs import Repairs
from gateway.service.store_watch import StoreWatch
from gateway.shares import Shares
from gateway.spend.command import UsageCommand, UsageInLastWrite
from gateway.tools.approvals import Approvals
from gateway.tools.approving import Approving
from gateway.tools.decisions import Decisions
from gateway.tools.equipping import Tools
from gateway.tools.fetching import Fetching
from gateway.tools.tasks import Tasks
from gateway.tools.versions import OldVersions
from gateway.turns.chat import Chat
from gateway.turns.commands import Commands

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
