"""What the console, the API and the commands use of the installed features."""

from dataclasses import dataclass

from gateway.features.approvals.service import Approvals
from gateway.features.connections.service import Connections
from gateway.features.knowledge.service import KnowledgeFiles
from gateway.features.mcp.feature import McpServers
from gateway.features.memory.indexes import TenantIndexes
from gateway.features.tools.feature import Tools
from gateway.features.unanswered.feature import Unanswered


@dataclass(frozen=True, slots=True)
class Services:
    approvals: Approvals
    indexes: TenantIndexes
    connections: Connections
    mcp: McpServers
    knowledge: KnowledgeFiles
    tools: Tools
    unanswered: Unanswered
