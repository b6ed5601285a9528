"""Install a skill from git, or list or remove skills."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import shared
from gateway.problem import OperatorError

if TYPE_CHECKING:
    from agent.skills import Skill, Skills
    from gateway.config.tenant import Tenant


@click.group()
def command() -> None:
    """Install, list or remove a tenant's skills. A running daemon notices within seconds."""


@command.command()
@click.argument("repository")
@click.option("--commit", required=True, metavar="ID", help="In full. No branch or tag.")
@click.option("--folder", default="", help="The skill's folder, if it is not the repository's top.")
@click.option("--replace", is_flag=True, help="Take the place of a pinned skill of that name.")
@shared.config_option
@shared.tenant_option
@shared.json_option
def install(
    repository: str,
    commit: str,
    folder: str,
    replace: bool,
    path: Path | None,
    tenant_name: str | None,
    as_json: bool,
) -> None:
    """Install a skill from a git REPOSITORY, as it is at one commit. Nothing in it is run."""
    from agent.skills.installing import install_skill

    with _failing_as("Nothing was installed"):
        tenant, root = _skills_folder(path, tenant_name)
        skill = install_skill(root, repository, commit, folder, replace=replace)
        facts = _facts(tenant, skill)
    more = "" if facts["offered"] else " Add it to skills.allow for the model to see it."
    shared.report(as_json, f"Installed {skill.name} in {skill.folder}.{more}", **facts)


@command.command("list")
@shared.config_option
@shared.tenant_option
@shared.json_option
def list_them(path: Path | None, tenant_name: str | None, as_json: bool) -> None:
    """Show each skill's source and commit, and whether its files have changed since."""
    with _failing_as("Cannot list the skills"):
        tenant, root = _skills_folder(path, tenant_name)
        skills = _found_in(root)
        rows = [_facts(tenant, skill) for skill in skills.by_name.values()]
    for problem in skills.problems:
        click.echo(shared.printable(problem), err=True)
    if as_json:
        shared.print_json(rows)
        return
    columns = ("name", "state", "commit", "source", "folder")
    cells = ([row.get(column) or "-" for column in columns] for row in rows)
    shared.print_table([column.upper() for column in columns], cells)


@command.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Even if it was copied by hand, or has changed.")
@shared.config_option
@shared.tenant_option
@shared.json_option
def remove(
    name: str, force: bool, path: Path | None, tenant_name: str | None, as_json: bool
) -> None:
    """Delete a skill's folder."""
    from agent.skills.installing import remove_skill, state_of
    from gateway.config.values import suggestion

    with _failing_as("Nothing was removed"):
        _, root = _skills_folder(path, tenant_name)
        skills = _found_in(root).by_name
        if (skill := skills.get(name)) is None:
            raise OperatorError(f'There is no skill "{name}". {suggestion(name, skills)}')
        if not force and (state := state_of(skill)) != "pinned":
            raise OperatorError(
                f"{skill.folder} was {state}, so it may be the only copy. Use --force."
            )
        remove_skill(skill)
    shared.report(as_json, f"Removed {skill.folder}.", name=name, path=skill.folder)


def _skills_folder(path: Path | None, tenant_name: str | None) -> tuple["Tenant", Path]:
    from gateway.features.tools.toolset import skills_folder

    config = shared.config_at(path)
    tenant = shared.tenant_named(config, tenant_name)
    config.gateway.data_dir.mkdir(0o700, parents=True, exist_ok=True)
    if any(config.gateway.data_dir.glob("tenants/*/workspaces")):
        # Attaching moves the folders, should this name have been another's.
        shared.attached(config, lambda gateway: gateway.store.is_up())
    return tenant, skills_folder(config, tenant)


def _found_in(root: Path) -> "Skills":
    from agent.skills import Skills, discover_skills

    return discover_skills(directory=root) if root.exists() else Skills()


def _facts(tenant: "Tenant", skill: "Skill") -> dict[str, object]:
    from agent.skills.installing import origin_of, state_of

    offered = not tenant.skills.allow or skill.name in tenant.skills.allow
    facts = {"name": skill.name, "path": skill.folder, "offered": offered, "state": state_of(skill)}
    origin = origin_of(skill)
    return facts | (origin.model_dump(include={"source", "commit", "folder"}) if origin else {})


@contextmanager
def _failing_as(outcome: str) -> Iterator[None]:
    from agent.skills import SkillError

    try:
        yield
    except SkillError as error:
        raise OperatorError(shared.printable(f"{outcome}: {error}.")) from None
    except OSError as error:
        raise OperatorError(
            shared.printable(f"{outcome}: {error.filename}: {error.strerror}.")
        ) from None
