"""The doctor's check of each workbench that a tenant's commands would find."""

import asyncio
from collections.abc import Sequence

from agent.tools.base import ToolError
from agent.workbench import office
from agent.workbench.building import is_current
from agent.workbench.catalog import folder_for
from gateway.config.schema import Config
from gateway.config.tenant import Tenant
from gateway.features.tools.toolset import shell_of
from gateway.ops.findings import Diagnosis, failed, fine, warning

_MODULES = {"pillow": "PIL", "python-docx": "docx", "python-pptx": "pptx"}
"""Those whose names are not their packages'."""


async def workbenches(config: Config, tenants: Sequence[Tenant]) -> list[Diagnosis]:
    unlike = {(tenant.packages, tenant.sandbox): tenant for tenant in tenants}
    return [found for tenant in unlike.values() for found in await _workbench(config, tenant)]


async def _workbench(config: Config, tenant: Tenant) -> list[Diagnosis]:
    shell = await asyncio.to_thread(shell_of, config, tenant)
    if await asyncio.to_thread(shell.sandbox.problem):
        return []
    subject = f"workbench of {tenant.name}" if tenant.packages else "workbench"
    fix, bench = "Run `pulsegate workbench` as the daemon's user.", shell.workbench
    if bench is None:
        return [warning(subject, "It is not built, so commands have no pandas or the like.", fix)]
    if tenant.packages and bench.folder != folder_for(tenant.packages):
        return [warning(subject, f"It does not have {', '.join(tenant.packages)} yet.", fix)]
    modules = ", ".join(_MODULES.get(name, name) for name in office.PYTHON)
    try:
        said = (await shell.run(f"python -c 'import {modules}' && echo ok")).content.strip()
    except ToolError as error:
        said = str(error)
    if not said.endswith("ok"):
        what = f"{bench.folder} does not work: {said[-300:]}"
        return [failed(subject, what, "Run `pulsegate workbench --rebuild`.")]
    found = [fine(subject, bench.summary)]
    if not bench.npm:
        what = "It lacks npm's docx, which Word skills use."
        found.append(warning(subject, what, f"Install Node.js with npm. {fix}"))
    elif not await asyncio.to_thread(is_current, bench.folder, tenant.packages):
        found.append(warning(subject, "Another release built it.", fix))
    if absent := [name for name in office.PROGRAMS if name not in bench.programs]:
        what = f"This host has no {', '.join(absent)}, which document skills use."
        packages = " ".join(office.PROGRAMS[name] for name in absent)
        found.append(warning(subject, what, f"On Debian or Ubuntu: apt install {packages}"))
    return found
