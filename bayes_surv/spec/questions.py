"""One record for each question that an analysis file or a command can ask.

A record's fields are the arguments of one Python function, and `tests/spec/test_questions.py` holds
them to it. They are also the keys of the file's section and the command's flags. A record checks
what kind of value each key has, and turns a file's tables into objects. Defaults and limits are
left to the function.

The commands read this file as they start, so it imports the heavier modules only on use.
"""

import datetime as dt
from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any

from bayes_surv.components.component import count
from bayes_surv.components.options import Positive, checked, choice, converted
from bayes_surv.core.errors import ModelError
from bayes_surv.spec.sections import (
    Code,
    File,
    Number,
    Section,
    Several,
    Switch,
    Text,
    Whole,
    kinds,
)

#: The keys that say who answers, for whom, and how to write it. They are no method's arguments.
CONTEXT = {"model", "file", "profile", "profiles", "id", "wide", "format", "scenarios", "enabled"}
# The key that each of some keys of `[predictions]` cannot do without.
_NEEDS = {
    "window": "landmark",
    "history": "window",
    **dict.fromkeys(["value", "discount", "per", "value_unit", "by", "event_cost"], "horizon"),
}


def _spelt(reader: str) -> Any:
    """Return the annotation of a key that a function of `spec/spellings.py` reads."""

    def read(given: Any) -> Any:
        from bayes_surv.spec import spellings

        return getattr(spellings, reader)(given)

    return converted(read)


type Value = Annotated[Any, _spelt("value")]
type Paths = Annotated[dict[str, dict[Any, Any]], _spelt("paths")]
type Wanes = Annotated[Any, _spelt("waning")]
type Values = list[Annotated[Any, _spelt("value_or_path")]]
type FixedOrEstimated = Annotated[float | None, _spelt("fixed_or_estimated")]
type Period = Annotated[float | str, kinds("a length of time or a unit's name", int, float, str)]
type TimeOrColumn = Annotated[float | str, kinds("a time or a column", int, float, str)]
type Date = Annotated[str | dt.date, kinds("a date or a text", str, dt.date)]
type Profile = dict[str, Code]


class Question(Section):
    """A question to some `model`s."""

    model: Several[Text] | None = None
    level: Number | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """The stated keys that are arguments of the question's function."""
        return {key: value for key, value in self.stated().items() if key not in CONTEXT}

    @property
    def columns(self) -> list[str]:
        """The columns that its keys name."""
        keys = vars(self)
        value = keys.get("value")
        names = [*map(keys.get, ("id", "landmark", "event_cost")), *(keys.get("by") or ())]
        names += value.values() if isinstance(value, dict) else [value]
        names += [getattr(name, key, None) for name in names for key in ("age", "factor")]
        return [name for name in names if isinstance(name, str)]


class Predictive(Question):
    """A question to a fit, with the options of every prediction."""

    draws: Whole | None = None
    invalid: Text | None = None
    new_cluster: Text | None = None
    waning: Wanes = None
    hazard_ratio: Value = None
    paths: Paths | None = None
    calendar: Switch | None = None


class PredictionsQuestion(Predictive):
    """`[predictions]`: new rows, and their curves, risks, cured shares or lifetime values."""

    file: File | None = None
    profiles: dict[str, Profile] | None = None
    id: Text | None = None
    times: Several[Number] | None = None
    endpoint: Text | None = None
    incidence: Switch | None = None
    mean_cumulative: Switch | None = None
    cured: Switch | None = None
    landmark: TimeOrColumn | None = None
    window: Positive | None = None
    history: Switch | None = None
    horizon: Positive | None = None
    value: Value = None
    discount: Number | None = None
    per: Period | None = None
    event_cost: Value = None
    value_unit: Text | None = None
    by: Several[Text] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        stated = self.stated()
        curves = {key: "times" for key in ("incidence", "mean_cumulative") if stated.get(key)}
        for key, other in (_NEEDS | curves).items():
            if key in stated and other not in stated:
                raise ModelError(f"`{key}` needs `{other}` too.", options=[key, other])
        by_row = self.times or self.window or self.cured
        if not by_row and (self.endpoint or not self.horizon):
            raise ModelError(
                "Give `times`, or `landmark` and `window`, or `cured`, or else `horizon` without "
                "an `endpoint`.",
                options=["times", "landmark", "window", "cured", "horizon"],
            )
        if self.by and (by_row or self.id):
            raise ModelError(
                "`by` gives a lifetime value for each level and no line for a row, so it cannot go "
                "with `times`, `window`, `cured` or `id`.",
                options=["by"],
            )
        if self.profiles is not None and (self.file or not self.profiles):
            raise ModelError("Give `file` or at least one of `profiles`, not both.")


class Standardised(Predictive):
    """A question about a population: the fitted rows, those of a file, or one stated profile."""

    population: File | None = None
    profile: Profile | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.population and self.profile is not None:
            raise ModelError("Give `population` or `profile`, not both.")


class HazardRatioQuestion(Standardised):
    """One of `[[hazard_ratios]]`: the arguments of `Fit.hazard_ratio`."""

    covariate: Text
    values: Values
    times: Several[Number] | None = None
    endpoint: Text | None = None
    by: Several[Text] | None = None


class ContrastQuestion(HazardRatioQuestion):
    """One of `[[contrasts]]`: the arguments of `Fit.contrast`."""

    quantity: Text | None = None
    value: Value = None
    discount: Number | None = None
    per: Period | None = None
    event_cost: Value = None
    value_unit: Text | None = None
    landmark: TimeOrColumn | None = None


class TraceQuestion(Standardised):
    """One of `[[cohort_traces]]`: the arguments of `Fit.cohort_trace`, and how to write it."""

    covariate: Text | None = None
    values: Values | None = None
    cycle: Period
    horizon: Positive
    wide: Switch | None = None
    format: Annotated[str, choice("format", "csv", "parquet")] = "csv"


class ByPeriod(Question):
    """The keys that forecasts and backtests share."""

    periods: Whole | None = None
    period: Period | None = None
    by: Several[Text] | None = None
    value: Value = None
    per: Period | None = None
    paths: Paths | None = None
    calendar: Switch | None = None
    arrivals: Annotated[Any, _spelt("arrivals")] = None


class ForecastQuestion(Predictive, ByPeriod):
    """`[forecast]`: the arguments of `Fit.forecast`, and other paths to set against it."""

    as_of: Date | None = None
    landmark: TimeOrColumn | None = None
    target: Whole | None = None
    exact: Switch | None = None
    scenarios: dict[str, Paths] = field(default_factory=dict)


class BacktestQuestion(ByPeriod):
    """`[backtest]`: the arguments of `backtest`."""

    as_of: Several[Annotated[Any, kinds("a date or a number", str, dt.date, int, float)]]
    origin: TimeOrColumn | None = None


class ScoreQuestion(Predictive):
    """`[scores]`: any held-out subjects, and the arguments of `Fit.score`."""

    file: File | None = None
    landmark: Annotated[Any, kinds("a time, a list or a column", int, float, list, str)] = None
    window: Positive
    by: Several[Text] | None = None
    folds: Whole | None = None


class OfOneModel(Question):
    """A question for which one `model` is fitted again."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and self.model[1:]:
            raise ModelError("`model` names one model here.")


class FamiliesQuestion(OfOneModel):
    """`[families]`: the arguments of `compare_families`."""

    families: list[Annotated[Any, _spelt("family")]] | None = None
    horizon: Positive | None = None
    by: Text | None = None
    endpoint: Text | None = None
    waning: Wanes = None


class SubgroupsQuestion(OfOneModel):
    """One of `[[subgroups]]`: the arguments of `subgroups`."""

    covariate: Text
    by: Several[Text]
    values: list[Code] | None = None
    endpoint: Text | None = None


class SensitivityQuestion(OfOneModel):
    """`[sensitivity]`: the arguments of `sensitivity`."""

    copula: Several[Annotated[Any, _spelt("as_copula")]] | None = None
    frailty: Several[Annotated[Any, _spelt("as_frailty")]] | None = None
    tau: Several[FixedOrEstimated] | None = None
    alpha: Several[FixedOrEstimated] | None = None
    baseline: Several[Annotated[Any, _spelt("as_baseline")]] | None = None
    priors: Several[dict[str, Annotated[Any, _spelt("as_prior")]]] | None = None
    leave_cluster_out: Switch | None = None
    crossed: Switch | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(self.arguments[key] for key in self.arguments.keys() - {"crossed", "level"}):
            raise ModelError("Nothing is varied. List choices, as in copula = ['gumbel'].")


class ChecksQuestion(Section):
    """`[checks]`: whether to check the fits, and the arguments of `Fit.check`."""

    enabled: Switch = True
    by: Several[Text] = field(default_factory=list)
    follow_up: Text | None = None
    # A check is too slow to rehearse, so these limits are stated here too.
    replicates: Annotated[int, checked(count, 200, 100_000)] | None = None
    seed: Annotated[int, checked(count, 0, 2**63 - 1)] | None = None


class ComparisonQuestion(Section):
    """`[comparison]`: the arguments of `compare`."""

    unit: Annotated[str, choice("unit", "subject", "cluster")] | None = None


class Naming(Section):
    """What a report calls an endpoint or a column. A number's ratio is given `per` so many."""

    name: Text | None = None
    unit: Text | None = None
    per: Positive = 1
    levels: Annotated[Mapping[str, str], _spelt("level_names")] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Any) -> "Naming":
        """Return the naming for a table of keys, or for just a name."""
        return super().of({"name": table} if isinstance(table, str) else table)


class Reporting(Section):
    """`[report]`: the arguments of `Fit.report` that say what the page is about."""

    question: Text | None = None
    effect: Text | None = None
    endpoint: Text | None = None
    as_of: Date | None = None
    names: dict[str, Naming] = field(default_factory=dict)
