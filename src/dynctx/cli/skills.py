"""`dynctx skills` lists, checks and creates skills."""

from pathlib import Path

import click

from dynctx.errors import DynctxError
from dynctx.text import one_line, printable

_TEMPLATE = """\
---
name: {name}
description: {description}
---

# {title}

Write the steps that a capable newcomer would need. Put long reference material and scripts in files beside this
one, and name them here: the agent reads those only when it needs them.
"""


@click.group(invoke_without_command=True)
@click.pass_context
def skills(context: click.Context) -> None:
    """List, check or create Agent Skills.

    \b
    dynctx skills
    dynctx skills new release --description "Cut a release. Use when asked to publish."
    """
    if context.invoked_subcommand is None:
        context.invoke(list_)


@skills.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_(as_json: bool) -> None:
    """List the skills that the agent has in this project.

    \b
    dynctx skills list --json
    """
    import json

    from dynctx.cli.output import show_table
    from dynctx.ledger import tables
    from dynctx.skills.library import find_skills
    from dynctx.store.bundled import bundled_folder

    library = find_skills(Path.cwd())
    if as_json:
        found = [{"name": s.name, "description": s.description, "path": str(s.file)} for s in library.skills]
        click.echo(json.dumps(found, indent=2))
    else:
        rows = tables.table("Skill", "From", "Description", left=(0, 1, 2))
        for skill in library.skills:
            bundled = skill.file.is_relative_to(bundled_folder("skills"))
            origin = "dynctx" if bundled else tables.short_path(skill.file.parent.parent)
            rows.add_row(one_line(skill.name, 64), origin, one_line(skill.description, 60))
        show_table(rows)
    for problem in library.problems:
        click.echo(printable(f"Not loaded: {problem}"), err=True)


@skills.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def check(paths: tuple[Path, ...], strict: bool) -> None:
    """Check skills against the standard: those in PATHS, or yours and dynctx's own. Exits with 1 if one won't load.

    \b
    dynctx skills check .agents/skills/release
    """
    from dynctx.skills.library import Library, find_skills, skill_files
    from dynctx.skills.skill import read_skill

    library = Library() if paths else find_skills(Path.cwd())
    for path in paths:
        files = [path] if path.is_file() else list(skill_files(path))
        if not files:
            library.problems.append(f"{path}: there is no SKILL.md")
        for file in files:
            try:
                library.skills.append(read_skill(file.absolute()))
            except DynctxError as error:
                library.problems.append(str(error))
    warnings = [f"{skill.file}: warning: {warning}" for skill in library.skills for warning in skill.warnings()]
    warnings += [f"{skill.file}: warning: another skill named {skill.name} wins" for skill in library.shadowed]
    for line in (*library.problems, *warnings):
        click.echo(printable(line))
    click.echo(f"{len(library.skills)} loaded, {len(library.problems)} not loaded, {len(warnings)} warnings.")
    if library.problems or (strict and warnings):
        raise SystemExit(1)


@skills.command()
@click.argument("name")
@click.option("--description", default="What it does, and when to use it.", help="All that the agent sees at first.")
@click.option("--user", is_flag=True, help="For every project, in your home folder.")
def new(name: str, description: str, user: bool) -> None:
    """Start a skill in .agents/skills.

    \b
    dynctx skills new release
    """
    import json

    from dynctx.skills.skill import NAME

    if not NAME.fullmatch(name) or name != name.lower():
        raise DynctxError("A skill's name is at most 64 lower-case letters, digits and single hyphens.")
    file = (Path.home() if user else Path()) / ".agents/skills" / name / "SKILL.md"
    if file.parent.exists():
        raise DynctxError(f"{file.parent} already exists.")
    file.parent.mkdir(parents=True)
    quoted = json.dumps(description, ensure_ascii=False)
    title = name.replace("-", " ").capitalize()
    file.write_text(_TEMPLATE.format(name=name, description=quoted, title=title), "utf-8")
    click.echo(f"Created {file}")
