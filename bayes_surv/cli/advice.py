"""Naming the command's option for each Python keyword that an error or a warning names."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import typer

from bayes_surv.cli.options import DATE_FLAGS, READING_FLAGS, flags
from bayes_surv.cli.terminal import tell, tell_notes
from bayes_surv.core.errors import DataError, ModelError


def as_options(*keywords: str) -> dict[str, str]:
    """Return the option for each keyword that has one of its own name."""
    return {keyword: flags([keyword]) for keyword in keywords}


TABLE_OPTIONS = {
    **as_options(*READING_FLAGS, *DATE_FLAGS, "event_value", "censored_time"),
    "invalid": "--invalid, as in --invalid drop",
    "censored_value": "--censored-value, once for each value",
    "time_unit": "--unit",
    "bs.from_dates": "--start and --as-of, with the event's date as --event",
}


def option_notes(keywords: Iterable[str], options: Mapping[str, str]) -> list[str]:
    """Name the option for each of the `keywords` that has one."""
    return [
        f"Here `{keyword}` is {options[keyword]}." for keyword in keywords if keyword in options
    ]


@contextmanager
def naming_options(options: Mapping[str, str]) -> Iterator[None]:
    """Follow each error and warning with the options for the keywords that it names."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        tell_notes(str(message), *option_notes(getattr(message, "options", ()), options))

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    except (DataError, ModelError) as error:
        tell("Error", "red", error)
        tell_notes(*option_notes([*getattr(error, "keys", ()), *error.options], options))
        raise typer.Exit(1) from error
