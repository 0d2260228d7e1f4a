"""The options that commands share, and the checks of how they combine."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from bayes_surv.core.errors import ModelError

COLUMNS = "Columns"
DATES = "Dates"
READING = "Reading the file"
OUTPUT = "Output"


class Command(TyperCommand):
    """A command whose help shows no value beside a flag."""

    def get_params(self, ctx: Any) -> Any:
        return _with_bare_flags(super().get_params(ctx))


class Group(TyperGroup):
    """The same for the program's own options."""

    def get_params(self, ctx: Any) -> Any:
        return _with_bare_flags(super().get_params(ctx))


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def option(panel: str, metavar: str | None, text: str) -> Any:
    """Return an option that the help lists under `panel`."""
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


Entry = Annotated[str | None, option(COLUMNS, "COL", "The time of delayed entry.")]
Invalid = Annotated[str | None, option(COLUMNS, "ACTION", "refuse (default) or drop invalid rows.")]
CensoredValue = Annotated[
    list[str] | None, option(COLUMNS, "VALUE", "What marks censoring; may be repeated.")
]
Where = Annotated[
    list[str] | None, option(READING, "COL=VALUE", "Keep only such rows; may be repeated.")
]
Start = Annotated[str | None, option(DATES, "COL", "The start date; --event then names a date.")]
AsOf = Annotated[str | None, option(DATES, "DATE|COL", "Up to when events are known.")]
NewAsOf = Annotated[
    str | None, typer.Option(help="In place of the analysis file's as_of.", metavar="DATE|COL")
]
Unit = Annotated[str | None, option(DATES, "UNIT", "days (for dates), weeks, months or years.")]
ObservedFrom = Annotated[str | None, option(DATES, "DATE|COL", "When observation began.")]
DateOrder = Annotated[str | None, option(DATES, "ORDER", "dmy, mdy or ymd.")]
DropUnobserved = Annotated[
    bool | None,
    typer.Option(
        "--drop-unobserved", help="Leave out subjects never observed.", rich_help_panel=DATES
    ),
]
Encoding = Annotated[str | None, option(READING, "NAME", "Such as cp1250 or gb18030.")]
Separator = Annotated[str | None, option(READING, "CHAR", "One character, tab or space.")]
Decimal = Annotated[str | None, option(READING, "MARK", "A point or a comma.")]
Header = Annotated[int | None, option(READING, "ROW", "The row with the column names.")]
Sheet = Annotated[str | None, option(READING, "NAME", "A sheet, or an R data frame.")]
DataFile = Annotated[
    Path | None, typer.Option(help="A table in place of the analysis file's.", metavar="FILE")
]
SavedFit = Annotated[Path, typer.Argument(help="A saved fit (.nc).")]
Out = Annotated[Path | None, option(OUTPUT, "DIR", "By default a new folder under results/.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace earlier results.", rich_help_panel=OUTPUT)
]


def given(**options: Any) -> dict[str, Any]:
    """Return the options that were given."""
    return {name: value for name, value in options.items() if value is not None}


def flags(options: Iterable[str]) -> str:
    """List options as they are typed."""
    return ", ".join(f"--{name.replace('_', '-')}" for name in options)


def check_times_or_dates(start: str | None, dates: dict[str, Any], times: dict[str, Any]) -> None:
    """Refuse options that would be ignored, as those for dates are when times are given."""
    if start and times:
        raise ModelError(f"{flags(times)} cannot go with --start, which makes --event a date.")
    if start and "as_of" not in dates:
        raise ModelError("--start needs --as-of: the date up to which events are known.")
    if not start and dates:
        raise ModelError(f"{flags(dates)} needs --start, the column of start dates.")
    if not start and "time" not in times:
        raise ModelError("Give --time, or for a table of dates --start and --as-of.")


def check_outputs(source: Path, *outputs: Path | None) -> None:
    """Refuse outputs that have no folder, or that are the input."""
    for output in filter(None, outputs):
        if not output.parent.is_dir():
            raise ModelError(f"Cannot write {output}: there is no folder {output.parent}.")
        if output.exists() and source.exists() and output.samefile(source):
            raise ModelError(f"Writing {output} would destroy the input. Choose another name.")
