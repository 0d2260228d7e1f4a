"""The flag for each key of a question, and how its text becomes what an analysis file holds."""

import re
from pathlib import Path
from typing import Any

from bayes_surv.cli.options import OUTPUT, Flag
from bayes_surv.core.errors import ModelError
from bayes_surv.spec.questions import Question
from bayes_surv.spec.sections import number_or_name

_PRIOR = re.compile(r"\s*(\w+)\((.*=.*)\)\s*")


def _numbers(texts: list[str]) -> list[float | str]:
    """Return the numbers of an option that is repeated, or separated by commas."""
    return [number_or_name(part) for each in texts for part in each.split(",")]


def _landmarks(text: str) -> float | str | list[float | str]:
    """Return a time, a column, or several times that commas separate."""
    return _numbers([text]) if re.fullmatch(r"[\d. ]+(,[\d. ]+)+", text) else number_or_name(text)


def _level(text: str) -> float | str:
    """Return a covariate's value as a number if that spells it the same, so "007" stays text."""
    read = number_or_name(text)
    if isinstance(read, float) and read.is_integer() and str(int(read)) == text:
        return int(read)
    return read if str(read) == text else text


def _waning(text: str) -> dict[str, Any]:
    """Return --waning as an analysis file holds it."""
    covariate, _, rest = text.partition("=")
    to, *times = rest.rsplit(",", 2)
    if len(times) < 2:
        raise ModelError("Give --waning as COLUMN=VALUE,START,STOP, as in arm=control,24,60.")
    start, stop = map(number_or_name, times)
    return {"covariate": covariate, "to": _level(to), "start": start, "stop": stop}


def _paths(texts: list[str]) -> dict[str, dict[str, Any]]:
    """Return --path as an analysis file holds it."""
    found: dict[str, dict[str, Any]] = {}
    for text in texts:
        point, equals, value = text.partition("=")
        name, at, when = point.rpartition("@")
        if not (at and equals):
            raise ModelError("Give --path as COLUMN@WHEN=VALUE, as in price@6=12.")
        found.setdefault(name, {})[when] = _level(value)
    return found


def _state_values(texts: list[str]) -> Any:
    """Return --value as an analysis file holds it."""
    if len(texts) == 1 and ("=" not in texts[0] or _PRIOR.fullmatch(texts[0])):
        return _worth(texts[0])
    if not all("=" in each and not _PRIOR.fullmatch(each) for each in texts):
        raise ModelError("Give --value once, or once per state, as in --value event-free=50.")
    return {state: _worth(text) for state, _, text in (each.partition("=") for each in texts)}


def _worth(text: str) -> Any:
    """Read a number, a column, or a prior such as Beta(alpha=8, beta=2)."""
    if prior := _PRIOR.fullmatch(text):
        pairs = (pair.partition("=") for pair in prior[2].split(","))
        return {name.strip(): number_or_name(value) for name, _, value in pairs} | {
            "kind": prior[1]
        }
    return number_or_name(text)


def _arrivals(text: str) -> Any:
    """Return --arrivals as an analysis file holds it."""
    return {"yes": True, "true": True, "no": False, "false": False}.get(text, _level(text))


def _levels(texts: list[str]) -> list[Any]:
    """Return the values of a flag that is repeated, or else separated by commas."""
    parts = texts[0].split(",") if len(texts) == 1 else texts
    return [_worth(text) if _PRIOR.fullmatch(text) else _level(text) for text in parts]


_FLAGS = {
    "covariate": Flag("COL", "The column to set to each of --values."),
    "values": Flag("A,B,...", "Or repeat it, for values with a comma.", list[str], _levels),
    "quantity": Flag(
        "NAME",
        "survival (default), risk, restricted_mean, lifetime_value, cured, mean_cumulative or "
        "rate_while_alive.",
        parse=lambda name: name.replace("-", "_"),
    ),
    "times": Flag("T,T,...", "The times, or a sum's horizons.", list[str], _numbers),
    "endpoint": Flag("NAME", "By default the terminal one."),
    "incidence": Flag("", "Cumulative incidence in place of survival.", bool, name="--incidence"),
    "mean_cumulative": Flag(
        "", "The number of recurrences in place of survival.", bool, name="--mean-cumulative"
    ),
    "event_cost": Flag("X", "The cost of a recurrence: a number, column or prior.", parse=_worth),
    "cured": Flag("", "The share who never have the event.", bool, name="--cured"),
    "landmark": Flag("T|COL", "Each row's present time; scores take T,T,...", parse=_landmarks),
    "window": Flag("T", "The risk within this time.", float),
    "folds": Flag("N", "The folds of a cross-validation; by default 10.", int),
    "history": Flag("", "Whether a risk uses the first event.", bool),
    "horizon": Flag("T", "The time that a lifetime value or a trace covers.", float),
    "cycle": Flag("T|UNIT", "A cycle's length, or a unit such as month.", parse=number_or_name),
    "periods": Flag("N", "How many periods; by default 12.", int),
    "period": Flag("T|UNIT", "Their length, as quarter.", parse=number_or_name),
    "arrivals": Flag("yes|N|FILE", "New subjects: as so far, or as stated.", parse=_arrivals),
    "target": Flag("N", "Arrivals stop at so many subjects in all.", int),
    "calendar": Flag("", "Whether today's subjects meet the level, season and shocks.", bool),
    "exact": Flag("", "Work out every subject under every draw.", bool, name="--exact"),
    "by": Flag("COL", "Split by this column; may be repeated.", list[str]),
    "value": Flag(
        "[STATE=]X", "A number, column or prior; once, or per state.", list[str], _state_values
    ),
    "discount": Flag("RATE", "Per unit of time, or per --per.", float),
    "per": Flag("T|UNIT", "What value and discount are per, as year.", parse=number_or_name),
    "value_unit": Flag("NAME", "What a lifetime value is in, as QALYs."),
    "population": Flag("FILE", "The rows to average over; by default the fitted ones.", Path),
    "waning": Flag("COL=TO,T,T", "Let an effect wane between two times.", parse=_waning),
    "hazard_ratio": Flag(
        "[EVENT=]X", "A number or prior that multiplies the hazard.", list[str], _state_values
    ),
    "paths": Flag(
        "COL@WHEN=X", "A value from then on; may be repeated.", list[str], _paths, "--path"
    ),
    "new_cluster": Flag("KIND", "For a row in no fitted cluster: predictive or population."),
    "invalid": Flag("refuse|flag", "Stop at an invalid row, or flag it and go on."),
    "model": Flag("NAME", "Only this model of a run; may be repeated.", list[str]),
    "level": Flag("P", "That of the intervals; by default 0.95.", float),
    "draws": Flag("N", "How many posterior draws to use.", int),
    "id": Flag("COL", "A column to carry over.", panel=OUTPUT),
    "wide": Flag("", "A column for each state.", bool, name="--wide", panel=OUTPUT),
}
#: A command takes these from its arguments, from `--out` and `--as-of`, or only from a file.
_NO_FLAG = {"file", "format", "as_of", "profile", "profiles", "scenarios"}


def flags_of(question: type[Question], from_a_file: bool = False) -> dict[str, Flag]:
    """Return a question's flags by key. None is required if it may come `from_a_file`."""
    keys = question.known_keys()
    in_order = sorted(keys.keys() - _NO_FLAG, key=list(_FLAGS).index)
    return {key: _FLAGS[key]._replace(required=keys[key] and not from_a_file) for key in in_order}
