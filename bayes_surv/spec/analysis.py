"""An analysis file: the data, the models, and what to compute from them."""

# ruff: noqa: RUF012  # pydantic copies a mutable default

import datetime as dt
import re
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from bayes_surv.components.catalogue import as_baseline, as_copula, as_frailty, as_prior
from bayes_surv.components.options import choice
from bayes_surv.core.columns import fold
from bayes_surv.core.errors import ModelError, did_you_mean, one_of
from bayes_surv.core.labels import label_text
from bayes_surv.core.times import DATE_ORDERS, unit_name
from bayes_surv.spec.file_tables import Reader, with_tables
from bayes_surv.spec.model import LAYOUTS, Model
from bayes_surv.spec.over_time import (
    Backtesting,
    Changes,
    Forecasting,
    Predicting,
    Retention,
    Scoring,
)
from bayes_surv.spec.questions import (
    Contrast,
    FamilyChoices,
    HazardRatio,
    Question,
    Trace,
)
from bayes_surv.spec.sections import (
    Code,
    File,
    Section,
    Several,
    Text,
    describe_error,
    kinds,
    named_options,
)

#: The key under which a drafted file holds what only the user can answer.
QUESTION = "QUESTION"
_MAX_BYTES = 1_000_000
_NAME = re.compile(r"\w[\w-]{0,49}")
_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d")  # No file can have these names on Windows.


# TOML has no None, which is how a model asks for a parameter to be estimated.
_ESTIMATED = BeforeValidator(lambda value: None if value == "estimated" else value)


type DateOrColumn = Annotated[
    str | dt.datetime | dt.date, kinds("a date or a column's name", str, dt.date)
]
type Endpoints = Annotated[
    dict[str, Code] | list[Code], kinds("a list or a table of endpoints", dict, list)
]


class Dates(Section):
    """`[data.dates]`: the arguments of `from_dates`. The layout defaults to the models' own."""

    start: Text
    events: Annotated[dict[str, Text], Field(min_length=1)]
    as_of: DateOrColumn
    unit: Annotated[str, AfterValidator(unit_name)] = "days"
    observed_from: DateOrColumn | None = None
    date_order: Annotated[str, choice("date order", *DATE_ORDERS)] | None = None
    layout: Annotated[str, choice("layout", *LAYOUTS)] | None = None
    drop_unobserved: bool = False


class Long(Section):
    """`[data.long]`: the arguments of `from_long`."""

    subject: Text
    endpoint: Text
    time: Text
    event: Text
    endpoints: Endpoints | None = None
    event_value: Several[Code] | None = None
    censored_value: Several[Code] | None = None


class Adtte(Section):
    """`[data.adtte]`: the arguments of `from_adtte`. The endpoints default to the models'."""

    endpoints: Endpoints | None = None


class Data(Section):
    """`[data]`: where the table is, the options of `read_table`, and how to reshape it."""

    file: File | None = None
    dataset: Text | None = None
    encoding: Text | None = None
    separator: Text | None = None
    decimal: Annotated[str, choice("decimal mark", ".", ",")] | None = None
    header: Annotated[int, Field(ge=1)] | None = None
    sheet: Annotated[str | int, kinds("a name or a number", str, int)] | None = None
    value_labels: bool = True
    keep: Several[Text] = []
    dates: Dates | None = None
    long: Long | None = None
    adtte: Adtte | None = None
    retention: Retention | None = None
    changes: Changes | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """The options for `read_table`."""
        names = ("encoding", "separator", "decimal", "header", "sheet", "value_labels")
        return {name: getattr(self, name) for name in names}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file and self.dataset:
            raise ModelError("Give `file` or `dataset`, not both.")
        if sum(shape is not None for shape in (self.dates, self.long, self.adtte)) > 1:
            raise ModelError("Give only one of [data.dates], [data.long] and [data.adtte].")
        if self.retention and any((self.dates, self.long, self.adtte, self.changes, self.dataset)):
            raise ModelError("[data.retention] reads a `file` of cohorts, and goes with no other.")
        return self


class Sampling(Section):
    """`[sampling]`: options of `fit`. Those that are left out keep its defaults."""

    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    chains: Annotated[int, Field(ge=1, le=1_000)] | None = None
    draws: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    tune: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    backend: Text | None = None
    method: Text | None = None


class Checks(Section):
    """`[checks]`: whether to check the fits, and the columns by which to split the curves."""

    enabled: bool = True
    by: Several[Text] = []


class Naming(Section):
    """What a report calls an endpoint or a column. A number's ratio is given `per` so many."""

    name: Text | None = None
    unit: Text | None = None
    per: Annotated[float, Field(gt=0)] = 1
    levels: Annotated[dict[str, Text], BeforeValidator(lambda own: _text_keys(own))] = {}


def _text_keys(levels: Any) -> Any:
    """Take Python's {0: "no"} as TOML's { 0 = "no" }."""
    if not isinstance(levels, Mapping):
        return levels
    return {label_text(key): name for key, name in levels.items()}


_JUST_A_NAME = BeforeValidator(lambda own: {"name": own} if isinstance(own, str) else own)


class Reporting(Section):
    """`[report]`: what the page is about, and its words. `Fit.report` takes the same."""

    question: Text | None = None
    effect: Text | None = None
    endpoint: Text | None = None
    as_of: Annotated[str | dt.date, kinds("a date or a text", str, dt.date)] | None = None
    names: dict[str, Annotated[Naming, _JUST_A_NAME]] = {}


class Refining(Section):
    """The keys of `[models.NAME]` that are about the search, and no option of the model."""

    refine: bool = False
    max_fits: Annotated[int, Field(ge=1, le=1_000)] = 10

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        """Leave the other keys, and their mistakes, to the model."""
        return table if isinstance(table, Mapping) else {}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if "max_fits" in self.model_fields_set and "refine" not in self.model_fields_set:
            raise ModelError("`max_fits` needs `refine = true` too.")
        return self


class Sensitivity(Section):
    """`[sensitivity]`: the choices over which one model is fitted again."""

    model: Text | None = None
    copula: Several[Annotated[Any, PlainValidator(lambda value: as_copula(value))]] = []
    frailty: Several[Annotated[Any, PlainValidator(as_frailty)]] = []
    tau: Several[Annotated[Annotated[float, Field(gt=-1, lt=1)] | None, _ESTIMATED]] = []
    alpha: Several[Annotated[float | None, _ESTIMATED]] = []
    baseline: Several[Annotated[Any, PlainValidator(as_baseline)]] = []
    priors: Several[dict[str, Annotated[Any, PlainValidator(as_prior)]]] = []
    leave_cluster_out: bool = False

    @property
    def choices(self) -> dict[str, list[Any]]:
        """The options that are varied, each with its values. None estimates tau or alpha."""
        return {name: values for name, values in self if isinstance(values, list) and values}

    @model_validator(mode="after")
    def _varies(self) -> Self:
        if not (self.choices or self.leave_cluster_out):
            raise ModelError("Nothing is varied. List choices, as in copula = ['gumbel'].")
        return self


def _model(table: Any, info: ValidationInfo) -> Model:
    """Read a model. It need not name the columns that `[data]` makes for it."""
    data = info.data.get("data")
    if data is None:
        # [data] has a mistake of its own, so which columns it makes is not known.
        raise ModelError("")
    endpoints = None
    if isinstance(table, dict):
        table = {key: own for key, own in table.items() if key not in Refining.model_fields}
        endpoints = table.get("endpoints")
        for key in table:
            if get_close_matches(key, Refining.model_fields, cutoff=0.75):
                raise ModelError(f"Unknown key {key!r}. {did_you_mean(key, Refining.model_fields)}")
    if isinstance(endpoints, list) and (data.dates or data.long or data.adtte):
        table = table | {"endpoints": [_with_columns(endpoint, data) for endpoint in endpoints]}
        if data.dates and data.dates.observed_from is not None:
            table = {"entry": "entry"} | table
    if isinstance(endpoints, list) and data.retention:
        counted = {"time": "time", "event": "event"}
        made = [counted | own if isinstance(own, dict) else own for own in endpoints]
        table = {"weights": "count"} | table | {"endpoints": made}
    if isinstance(table, dict) and data.changes:
        # The first start carries any late entry.
        table = {key: own for key, own in table.items() if (key, own) != ("entry", "entry")}
        table = {"subject": data.changes.subject, "start": "start"} | table
    if isinstance(endpoints, list):
        context = info.context or {}
        sources = (context.get("folder", Path()), context.get("read"))
        table = table | {"endpoints": [with_tables(own, *sources) for own in table["endpoints"]]}
    if isinstance(table, dict) and "kind" not in table:
        for key in table.keys() & {"after", "clock", "after_baseline", "after_tve_cuts"}:
            raise ModelError(f'`{key}` needs kind = "illness-death" too.')
    model = Model.from_dict(table)
    if data.dates and model.time_unit and unit_name(model.time_unit) != data.dates.unit:
        raise ModelError(
            f"`time_unit` is {model.time_unit!r}, but [data.dates] makes times in "
            f"{data.dates.unit}. Set `unit` there."
        )
    return model


def _with_columns(endpoint: Any, data: Data) -> Any:
    if not isinstance(endpoint, dict) or "name" not in endpoint:
        return endpoint
    name = endpoint["name"]
    if data.dates and "time" not in endpoint:
        one_of("endpoint of [data.dates]", name, data.dates.events)
    return {"time": f"{name}_time", "event": f"{name}_event"} | endpoint


def _file_names(models: dict[str, Model]) -> dict[str, Model]:
    for name in models:
        if not _NAME.fullmatch(name) or _DEVICES.fullmatch(name.lower()):
            raise ModelError(
                f"{name!r} cannot name a model, as it becomes a file name. Use up to 50 letters, "
                "digits, '_' and '-'."
            )
    if len({name.casefold() for name in models}) < len(models):
        raise ModelError("Two names differ only in case, and would share a file on some systems.")
    if not models:
        raise ModelError("Give at least one model, as [models.main].")
    return models


class Analysis(Section):
    """A checked analysis file. `read_analysis` makes one."""

    title: Text | None = None
    data: Data = Data.model_construct()
    models: Annotated[
        dict[str, Annotated[Model, PlainValidator(_model)]], AfterValidator(_file_names)
    ]
    refining: Annotated[dict[str, Refining], Field(validation_alias="models")] = {}
    sampling: Sampling = Sampling.model_construct()
    checks: Checks = Checks.model_construct()
    predictions: Predicting | None = None
    hazard_ratios: Several[HazardRatio] = []
    contrasts: Several[Contrast] = []
    cohort_traces: Several[Trace] = []
    families: FamilyChoices | None = None
    forecast: Forecasting | None = None
    scores: Scoring | None = None
    backtest: Backtesting | None = None
    sensitivity: Sensitivity | None = None
    report: Reporting = Reporting.model_construct()

    @property
    def questions(self) -> list[tuple[str, Question]]:
        """Each section that any model can answer, with its key."""
        asked: list[tuple[str, Question]] = []
        asked += [("predictions", self.predictions)] if self.predictions else []
        asked += [("contrasts", own) for own in self.contrasts]
        return asked + [("cohort_traces", own) for own in self.cohort_traces]

    @property
    def reporting(self) -> Reporting:
        """`[report]`, whose date defaults to a fixed one of `[data.dates]`."""
        as_of = self.data.dates.as_of if self.data.dates else None
        if self.report.as_of is None and isinstance(as_of, dt.date):
            return self.report.model_copy(update={"as_of": as_of})
        return self.report

    @property
    def refined(self) -> dict[str, int]:
        """The models to refine, each with its cap on fits."""
        return {name: own.max_fits for name, own in self.refining.items() if own.refine}

    @property
    def layout(self) -> str:
        """The layout under which dates become times."""
        if self.data.dates and self.data.dates.layout:
            return self.data.dates.layout
        layouts = {model.layout for model in self.models.values() if model.joint}
        if len(layouts) > 1:
            raise ModelError("The models differ in layout, so [data.dates] must state `layout`.")
        return next(iter(layouts), LAYOUTS[0])

    def at(self, as_of: str | dt.date | None) -> Self:
        """Return the analysis with another as-of date or column, or as it is for None."""
        if as_of is None:
            return self
        if self.data.dates is None:
            raise ModelError("An as-of date needs [data.dates], and this analysis has no dates.")
        if not isinstance(as_of, str | dt.date):
            raise ModelError(f"The as-of date must be a date or a column's name, not {as_of!r}.")
        dates = self.data.dates.model_copy(update={"as_of": as_of})
        return self.model_copy(update={"data": self.data.model_copy(update={"dates": dates})})

    def chosen(self, model: str | None) -> str:
        """Return the name of the model that a section names, by default the first."""
        return model or next(iter(self.models))

    @model_validator(mode="after")
    def _with_the_endpoints_in_use(self) -> Self:
        """Keep just the ADTTE parameters that the models read: others may have other units."""
        if self.data.adtte is None or self.data.adtte.endpoints is not None:
            return self
        times = [endpoint.time for model in self.models.values() for endpoint in model.endpoints]
        names = {fold(time): time.removesuffix("_time") for time in times}
        data = self.data.model_copy(update={"adtte": Adtte(endpoints=list(names.values()))})
        return self.model_copy(update={"data": data})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, question in self.questions:
            for name in question.model:
                one_of(f"{key}.model", name, self.models)
        for key, section in (("families", self.families), ("sensitivity", self.sensitivity)):
            if section and section.model:
                one_of(f"{key}.model", section.model, self.models)
        for key in ("forecast", "scores", "backtest"):
            for name in getattr(getattr(self, key), "model", ()):
                one_of(f"{key}.model", name, self.models)
        for asked in self.hazard_ratios:
            one_of("hazard_ratios.model", self.chosen(asked.model), self.models)
        if self.refined and not self.checks.enabled:
            raise ModelError("`refine` follows the checks, and [checks] has `enabled = false`.")
        if self.sensitivity and self.sensitivity.leave_cluster_out:
            name = self.chosen(self.sensitivity.model)
            if self.models[name].cluster is None:
                raise ModelError(f"sensitivity.leave_cluster_out needs a `cluster` in {name!r}.")
        return self


def read_analysis(path: str | PathLike[str], read: Reader | None = None) -> Analysis:
    """Read and check an analysis file. Paths in it are relative to its folder.

    `read` reads the life tables and outside counts that it names; `open_analysis` passes one.

    Raises
    ------
    ModelError
        If the file cannot be read, or has a mistake. The message names the key.
    """
    file = Path(path)
    text = ""
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise ModelError(f"It has over {_MAX_BYTES:,} bytes, the limit for an analysis file.")
        text = file.read_text(encoding="utf-8-sig")
        content = tomllib.loads(text)
        unanswered = list(_open_questions(content))
    except OSError as error:
        raise ModelError(f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise ModelError(f"Cannot read {file}. Save it as UTF-8, as TOML requires.") from None
    except (ValueError, RecursionError) as error:
        hint = _syntax_hint(str(error), text)
        raise ModelError(f"{file} is no valid TOML file: {error}.{hint}") from None
    if unanswered:
        lead = f"{file} has open questions. Replace each {{ {QUESTION} = ... }} with its answer."
        raise ModelError("\n".join([lead, *unanswered]))
    try:
        return Analysis.model_validate(content, context={"folder": file.parent, "read": read})
    except ValidationError as error:
        lines = filter(None, dict.fromkeys(map(describe_error, error.errors(include_url=False))))
        raise ModelError(
            "\n".join(f"{file}: {line}" for line in lines), options=named_options(error)
        ) from None


def _open_questions(content: Any, key: str = "") -> Iterator[str]:
    """Yield each question that a drafted file still holds, after its key."""
    if isinstance(content, list):
        for own in content:
            yield from _open_questions(own, key)
    elif isinstance(content, dict):
        if list(content) == [QUESTION] and str(content[QUESTION]).endswith("?"):
            yield f"  `{key}`: {content[QUESTION]}"
        for name, own in content.items():
            yield from _open_questions(own, f"{key}.{name}".removeprefix("."))


def _syntax_hint(error: str, text: str) -> str:
    if re.search("Unescaped|hex value", error):
        return " Write a Windows path with / or in single quotes."
    at = re.search(r"Invalid value \(at line (\d+), column (\d+)", error)
    if at:
        rest = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :]
        if re.match(r"(?i)(true|false|t|f)\b", rest):
            return " Booleans are lower case in TOML: true and false."
    return ""
