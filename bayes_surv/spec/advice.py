"""Advice that names Python's keywords, put in the terms of an analysis file."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from bayes_surv.core.errors import DataError, ModelError

_ENDPOINT = "goes in its endpoint's table, under [models.NAME]"
#: Where an analysis file holds each keyword that advice names.
DATA_KEYS = {
    **dict.fromkeys(["encoding", "separator", "decimal", "header", "sheet"], "goes under [data]"),
    **dict.fromkeys(
        ["as_of", "observed_from", "date_order", "drop_unobserved"], "goes under [data.dates]"
    ),
    "bs.from_dates": "is [data.dates]",
}
_KEYS = DATA_KEYS | {
    **dict.fromkeys(["composite", "strata", "censored_time"], _ENDPOINT),
    **dict.fromkeys(
        ["event_value", "censored_value"], f"{_ENDPOINT}, or for a long table under [data.long]"
    ),
    "bs.from_long": "is [data.long], or for an ADTTE table [data.adtte]",
    **dict.fromkeys(["cluster", "layout", "copula", "tau", "priors"], "goes under [models.NAME]"),
    "invalid": 'goes under [models.NAME] as "drop", or under [predictions] as "flag"',
    **dict.fromkeys(["entry_scheme", "time_grid", "grid_reading"], "goes under [models.NAME]"),
}
_BOOLEAN = re.compile(r"\b(composite|drop_unobserved)=(True|False)\b")


def named_keywords(message: str, meanings: Mapping[str, str]) -> dict[str, str]:
    """Return the entries of `meanings` whose keyword `message` names."""
    return {
        key: own for key, own in meanings.items() if re.search(rf"`{key}[`=]|\b{key}=", message)
    }


def as_toml(message: str) -> str:
    """Respell the settings in `message` that are valid Python but not valid TOML."""
    message = _BOOLEAN.sub(lambda found: f"{found[1]} = {found[2].lower()}", message)
    message = message.replace("must be True or False", "must be true or false")
    return message.replace("priors={'tau': ...}", "`priors` a key tau = { kind = ... }")


def file_notes(message: str, keys: Mapping[str, str] = _KEYS) -> list[str]:
    """Say where in an analysis file the keywords that `message` names go."""
    return [
        f"In an analysis file, `{key}` {place}."
        + " Or override it with --as-of." * (key == "as_of")
        for key, place in named_keywords(message, keys).items()
    ]


@contextmanager
def in_file_terms(keys: Mapping[str, str] = _KEYS) -> Iterator[None]:
    """Make the advice of any error one that can be followed in an analysis file."""
    try:
        yield
    except (DataError, ModelError) as error:
        notes = (f"Note: {note}" for note in file_notes(str(error), keys))
        error.args = ("\n".join([as_toml(str(error)), *notes]),)
        raise
