"""Python and npm packages for commands: those that the operator builds, and the agent's own."""

from agent.sandbox.workbench import Workbench
from agent.workbench.catalog import find_workbench
from agent.workbench.install import install_tool

__all__ = ["Workbench", "find_workbench", "install_tool"]
