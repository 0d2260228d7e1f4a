"""The options that commands share, and the checks of how they combine."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

from bayes_surv.cli.terminal import interruptible
from bayes_surv.components.component import given
from bayes_surv.core.errors import ModelError

COLUMNS = "Columns"
DATES = "Dates"
READING = "Reading the file"
OUTPUT = "Output"


class Command(TyperCommand):
    """A command that answers Ctrl-C with a line, and whose help shows no value beside a switch."""

    def invoke(self, ctx: Any) -> Any:
        with interruptible():
            return super().invoke(ctx)

    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Group(TyperGroup, Command):
    """The program, with its own switches shown as those of a `Command` are."""


def option(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    """Return an option that the help lists under `panel`. By default its parameter names it."""
    return typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


class Flag(NamedTuple):
    """An option that several commands take. `parse` is applied to a value of its `kind`."""

    metavar: str
    help: str
    kind: Any = str
    parse: Callable[[Any], Any] = lambda value: value
    name: str = ""
    panel: str = "What to predict"
    required: bool = False

    def parameter(self, key: str) -> Parameter:
        """Return the parameter from which Typer makes the option."""
        names = [self.name] if self.name else []
        shown = option(self.panel, self.metavar, self.help, *names)
        default = Parameter.empty if self.required else None
        annotation = Annotated[self.kind | None, shown]  # type: ignore[name-defined]
        return Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def with_flags(**groups: Mapping[str, Flag]) -> Callable[[Callable[..., None]], Any]:
    """Give a command groups of flags. The parameter of a group's name gets those given."""

    def decorate(command: Callable[..., None]) -> Any:
        @wraps(command)
        def gathered(**typed: Any) -> None:
            for name, group in groups.items():
                values = given(**{key: typed.pop(key) for key in group})
                typed[name] = {key: group[key].parse(value) for key, value in values.items()}
            command(**typed)

        parameters = []
        for name, parameter in signature(command).parameters.items():
            if name in groups:
                parameters += [flag.parameter(key) for key, flag in groups[name].items()]
            else:
                parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))
        vars(gathered)["__signature__"] = Signature(parameters)
        return gathered

    return decorate


#: The options of `read_table`.
READING_FLAGS = {
    "encoding": Flag("NAME", "Such as cp1250 or gb18030.", panel=READING),
    "separator": Flag("CHAR", "One character, tab or space.", panel=READING),
    "decimal": Flag("MARK", "A point or a comma.", panel=READING),
    "header": Flag("ROW", "The row with the column names.", int, panel=READING),
    "sheet": Flag("NAME", "A sheet, or an R data frame.", panel=READING),
}
#: The options of `from_dates` that need `--start`.
DATE_FLAGS = {
    "as_of": Flag("DATE|COL", "Up to when events are known.", panel=DATES),
    "observed_from": Flag("DATE|COL", "When observation began.", panel=DATES),
    "date_order": Flag("ORDER", "dmy, mdy or ymd.", panel=DATES),
    "drop_unobserved": Flag(
        "", "Leave out subjects never observed.", bool, name="--drop-unobserved", panel=DATES
    ),
}
Entry = Annotated[str | None, option(COLUMNS, "COL", "The time of delayed entry.")]
Invalid = Annotated[str | None, option(COLUMNS, "ACTION", "refuse (default) or drop invalid rows.")]
CensoredValue = Annotated[
    list[str] | None, option(COLUMNS, "VALUE", "What marks censoring; may be repeated.")
]
Where = Annotated[
    list[str] | None, option(READING, "COL=VALUE", "Keep only such rows; may be repeated.")
]
Start = Annotated[str | None, option(DATES, "COL", "The start date; --event then names a date.")]
NewAsOf = Annotated[
    str | None, typer.Option(help="In place of the analysis file's as_of.", metavar="DATE|COL")
]
Unit = Annotated[str | None, option(DATES, "UNIT", "days (for dates), weeks, months or years.")]
DataFile = Annotated[
    Path | None, typer.Option(help="A table in place of the analysis file's.", metavar="FILE")
]
Out = Annotated[Path | None, option(OUTPUT, "DIR", "By default a new folder under results/.")]
Overwrite = Annotated[bool, option(OUTPUT, None, "Replace earlier results.", "--overwrite")]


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


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that has no folder, or that is one of the `inputs`."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise ModelError(f"Cannot write {output}: there is no folder {output.parent}.")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise ModelError(f"Writing {output} would destroy the input. Choose another name.")
