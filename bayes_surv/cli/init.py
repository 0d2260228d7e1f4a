"""The command `init`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bayes_surv as bs
from bayes_surv.cli.advice import TABLE_OPTIONS, naming_options
from bayes_surv.cli.options import (
    OUTPUT,
    READING_FLAGS,
    check_outputs,
    option,
    with_flags,
)
from bayes_surv.core.errors import ModelError
from bayes_surv.core.files import write_atomically

if TYPE_CHECKING:
    from bayes_surv.workflow.drafting.draft import Draft


@with_flags(reading=READING_FLAGS)
def init(
    *,
    file: Annotated[Path, typer.Argument(help="A table.")],
    out: Annotated[
        Path | None, option(OUTPUT, "FILE", "By default the table's name with .toml, here.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace that file.", rich_help_panel=OUTPUT)
    ] = False,
    reading: dict[str, Any],
) -> None:
    """Draft a commented analysis file from a table's columns, for you to correct."""
    from bayes_surv.workflow.drafting.draft import draft_analysis, path_from
    from bayes_surv.workflow.output import free_path

    if file.suffix.lower() == ".toml":
        raise ModelError(f"{file} is an analysis file already. Give the table of data.")
    if out and out.suffix.lower() != ".toml":
        raise ModelError(f"The name of an analysis file ends in .toml, and {out} does not.")
    check_outputs(file, out)
    path = free_path(out, Path(f"{file.stem}.toml"), overwrite)
    with naming_options(TABLE_OPTIONS):
        table = bs.read_table(file, **reading)
        draft = draft_analysis(table, path_from(path, file), reading)
    write_atomically(path, draft.text.encode())
    typer.echo(_next_steps(draft, path))


def _next_steps(draft: "Draft", path: Path) -> str:
    from bayes_surv.core.problems import listing

    lines = [f"Wrote {path}. Read what it guessed, and correct it."]
    if draft.candidates:
        lines.append(
            f"It has no covariates until you choose them from {listing(draft.candidates)}."
        )
    if draft.questions:
        lines.append("It cannot run until you answer:")
    for asked in draft.questions:
        codes = f" The column holds {listing(asked.codes)}." if asked.codes else ""
        lines.append(f"  line {asked.line}, {asked.key}: {asked.text}{codes}")
    return "\n".join([*lines, f"Then try it: bayes-surv audit {shlex.quote(str(path))}"])
