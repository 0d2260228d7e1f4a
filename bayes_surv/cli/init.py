"""The command `init`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bayes_surv as bs
from bayes_surv.cli.advice import TABLE_OPTIONS, naming_options
from bayes_surv.cli.options import (
    OUTPUT,
    READING_FLAGS,
    check_output,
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
    overwrite: Annotated[bool, option(OUTPUT, None, "Replace that file.", "--overwrite")] = False,
    reading: dict[str, Any],
) -> None:
    """Draft a commented analysis file from a table's columns, for you to correct."""
    from bayes_surv.workflow.drafting.draft import draft_analysis, path_from
    from bayes_surv.workflow.output import free_path

    if file.suffix.lower() == ".toml":
        raise ModelError(f"{file} is an analysis file already. Give the table of data.")
    if out and out.suffix.lower() != ".toml":
        raise ModelError(f"The name of an analysis file ends in .toml, and {out} does not.")
    check_output(out, file)
    path = free_path(out, Path(f"{file.stem}.toml"), overwrite)
    with naming_options(TABLE_OPTIONS):
        table = bs.read_table(file, **reading)
        draft = draft_analysis(table, path_from(path, file), reading)
    write_atomically(path, draft.text.encode())
    typer.echo("\n".join(_next_steps(draft, path)))


def _next_steps(draft: "Draft", path: Path) -> Iterator[str]:
    from bayes_surv.core.events import event_codes
    from bayes_surv.core.problems import listing

    yield f"Wrote {path}. Read what it guessed, and correct it."
    if candidates := listing(column.name for column in draft.candidates):
        yield f"It has no covariates until you choose them from {candidates}."
    if draft.questions:
        yield "It cannot run until you answer:"
    for line, (key, text, _, column) in draft.questions.items():
        codes = f" The column holds {listing(event_codes(column.series))}." if column else ""
        yield f"  line {line}, {key}: {text}{codes}"
    yield f"Then try it: bayes-surv audit {shlex.quote(str(path))}"
