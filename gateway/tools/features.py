from gateway.feature import Feature
from gateway.tools.approvals import Approvals
from gateway.tools.approving import Approving
from gateway.tools.decisions import Decisions
from gateway.tools.equipping import Tools
from gateway.tools.fetching import Fetching
from gateway.tools.tasks import Tasks
from gateway.tools.versions import OldVersions

# `Tools` may switch off what `Tasks` adds, and `Decisions` narrows what is left.
FEATURES: tuple[type[Feature], ...] = (
    Tasks,
    Tools,
    Approvals,
    Approving,
    Decisions,
    Fetching,
    OldVersions,
)
