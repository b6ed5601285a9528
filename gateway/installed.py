"""The features, in the order in which they equip a run."""

from gateway.console import features as console
from gateway.delivery.links import Links
from gateway.delivery.provisional import Provisional
from gateway.delivery.windows import Windows
from gateway.feature import Feature
from gateway.identity.identities import Identities
from gateway.intake.pairing import Pairing
from gateway.media import features as media
from gateway.memory import features as memory
from gateway.proactive.heartbeats import features as heartbeats
from gateway.proactive.schedules import features as schedules
from gateway.service import features as service
from gateway.service.store_watch import StoreWatch
from gateway.shares import Shares
from gateway.spend import features as spend
from gateway.tools import features as tools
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
    *spend.FEATURES,
    *memory.FEATURES,
    *media.FEATURES,
    *schedules.FEATURES,
    *console.FEATURES,
    # Its policy and its sub-agents must see every tool that the others have added.
    *tools.FEATURES,
    *heartbeats.FEATURES,
    *service.FEATURES,
)
