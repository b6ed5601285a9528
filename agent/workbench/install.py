"""The `install` tool."""

from agent.tools.base import Tool, ToolContext, tool
from agent.tools.bash import Shell


def install_tool(shell: Shell) -> Tool:
    """For a shell that has a sandbox: only there are installed packages on a command's path."""

    async def install(context: ToolContext, packages: list[str]) -> str:
        """Get packages: scipy, npm:lodash"""
        from agent.workbench.installing import install_packages

        return await install_packages(shell, context.run.workspace, packages)

    return tool(install)
