"""Where an analysis file holds each option that an error names."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from bayes_surv.core.errors import DataError, ModelError

_ENDPOINT = "goes in its endpoint's table, under [models.NAME]"
_MODEL = "goes under [models.NAME]"
DATA_PLACES = {
    **dict.fromkeys(["encoding", "separator", "decimal", "header", "sheet"], "goes under [data]"),
    **dict.fromkeys(["observed_from", "date_order", "drop_unobserved"], "goes under [data.dates]"),
    "as_of": "goes under [data.dates]. Or override it with --as-of",
    "bs.from_dates": "is [data.dates]",
}
_PLACES = DATA_PLACES | {
    **dict.fromkeys(["composite", "strata", "censored_time", "time_lower", "renewal"], _ENDPOINT),
    "tve_cuts": _ENDPOINT,
    **dict.fromkeys(
        ["event_value", "censored_value"], f"{_ENDPOINT}, or for a long table under [data.long]"
    ),
    **dict.fromkeys(["cluster", "layout", "copula", "tau", "after", "weights"], _MODEL),
    **dict.fromkeys(["entry_scheme", "time_grid", "grid_reading", "missing"], _MODEL),
    "priors": f"{_MODEL}, and is written as in priors.tau = {{ kind = ... }}",
    "invalid": f'{_MODEL} as "drop", or under [predictions] as "flag"',
    "bs.from_long": "is [data.long], or for an ADTTE table [data.adtte]",
}


def file_notes(options: Iterable[str], places: Mapping[str, str] = _PLACES) -> list[str]:
    """Say where in an analysis file each of the `options` goes."""
    return [f"In an analysis file, `{name}` {places[name]}." for name in options if name in places]


def as_toml(advice: str, options: Iterable[str]) -> str:
    """Spell True and False as TOML does, where `advice` sets one of its `options` to them."""
    for name in options:
        advice = advice.replace(f"{name}=True", f"{name} = true")
        advice = advice.replace(f"{name}=False", f"{name} = false")
    return advice


@contextmanager
def in_file_terms(places: Mapping[str, str] = _PLACES) -> Iterator[None]:
    """Make the advice of any error one that can be followed in an analysis file."""
    try:
        yield
    except (DataError, ModelError) as error:
        notes = [f"Note: {note}" for note in file_notes(error.options, places)]
        error.args = ("\n".join([as_toml(str(error), error.options), *notes]),)
        raise
