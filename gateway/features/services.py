"""What the console, the API and the commands use of the installed features."""

from dataclasses import dataclass

from gateway.features.approvals.service import Approvals
from gateway.features.memory.indexes import TenantIndexes
from gateway.features.tools.feature import Tools


@dataclass(frozen=True, slots=True)
class Services:
    approvals: Approvals
    indexes: TenantIndexes
    tools: Tools
