"""An analysis file: the data, the models, and what to compute from them."""

import datetime as dt
import re
import tomllib
from collections.abc import Iterator
from contextvars import copy_context
from dataclasses import field
from difflib import get_close_matches
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from bayes_surv.components.component import count
from bayes_surv.components.options import checked
from bayes_surv.core.columns import as_list, fold
from bayes_surv.core.errors import DataError, ModelError, errors_led_by, one_of
from bayes_surv.core.times import LAYOUTS, unit_name
from bayes_surv.inference.settings import Settings
from bayes_surv.spec import questions
from bayes_surv.spec.data_section import AdtteSection, BackgroundSection, DataSection, FileSection
from bayes_surv.spec.external import COUNTS, External
from bayes_surv.spec.life_table import LifeTable
from bayes_surv.spec.model import Model
from bayes_surv.spec.sections import FOLDER, Section, Several, Switch, Text, kinds, within
from bayes_surv.tables.read import read_table

#: The key under which a drafted file holds what only the user can answer.
QUESTION = "QUESTION"
_MAX_BYTES = 1_000_000
_NAME = re.compile(r"\w[\w-]{0,49}")
_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d")  # No file can have these names on Windows.


class Refining(Section):
    """The keys of `[models.NAME]` that are arguments of `refine`, and no option of the model."""

    refine: Switch | None = None
    # A search is too slow to rehearse, so its limits are stated here too.
    max_fits: Annotated[int, checked(count, 1, 1000)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_fits and self.refine is None:
            raise ModelError("`max_fits` needs `refine = true` too.")


_REFINING = Refining.known_keys()


class Analysis(Section):
    """A checked analysis file, as `read_analysis` returns it. `sampling` holds options of `fit`."""

    title: Text | None = None
    data: DataSection = field(default_factory=DataSection)
    models: Annotated[dict[str, Model], kinds("a table of models", dict)]
    sampling: dict[str, Any] = field(default_factory=dict)
    checks: questions.ChecksQuestion = field(default_factory=questions.ChecksQuestion)
    comparison: questions.ComparisonQuestion = field(default_factory=questions.ComparisonQuestion)
    predictions: questions.PredictionsQuestion | None = None
    contrasts: Several[questions.ContrastQuestion] = field(default_factory=list)
    hazard_ratios: Several[questions.HazardRatioQuestion] = field(default_factory=list)
    cohort_traces: Several[questions.TraceQuestion] = field(default_factory=list)
    subgroups: Several[questions.SubgroupsQuestion] = field(default_factory=list)
    families: questions.FamiliesQuestion | None = None
    forecast: questions.ForecastQuestion | None = None
    scores: questions.ScoreQuestion | None = None
    backtest: questions.BacktestQuestion | None = None
    sensitivity: questions.SensitivityQuestion | None = None
    report: questions.Reporting = field(default_factory=questions.Reporting)
    _refining: dict[str, Refining] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Any) -> Self:
        """Return the analysis of a parsed file. Its models are read in the light of `[data]`."""
        cls.check_keys(table)
        with within("data"):
            data = DataSection.of(table.get("data", {}))
        models, refining = {}, {}
        with within("models"):
            for name, keys in _named_tables(table["models"]).items():
                with within(name):
                    options = dict(keys)
                    taken = {key: options.pop(key) for key in keys if key in _REFINING}
                    refining[name] = Refining.of(taken)
                    models[name] = _model(options, data)
        if data.adtte and data.adtte.endpoints is None:
            # Just the parameters that the models read are kept: others may have other units.
            times = [endpoint.time for model in models.values() for endpoint in model.endpoints]
            names = {fold(time): time.removesuffix("_time") for time in times}
            data = data.replace(adtte=AdtteSection(endpoints=list(names.values())))
        return cls(**table | {"data": data, "models": models, "_refining": refining})

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, value in self.sampling.items():
            with within(f"sampling.{key}"):
                Settings.of(**{key: value})
        for key, sections in self.stated().items():
            for section in as_list(sections):
                for name in getattr(section, "model", None) or ():
                    one_of(f"{key}.model", name, self.models)
        if self.refined and not self.checks.enabled:
            raise ModelError("`refine` follows the checks, and [checks] has `enabled = false`.")

    @property
    def reporting(self) -> questions.Reporting:
        """`[report]`, whose date defaults to a fixed one of `[data.dates]`."""
        as_of = self.data.dates and self.data.dates.as_of
        if self.report.as_of is None and isinstance(as_of, dt.date):
            return self.report.replace(as_of=as_of)
        return self.report

    @property
    def refined(self) -> dict[str, int]:
        """The models to refine, each with its cap on fits."""
        return {name: keys.max_fits or 10 for name, keys in self._refining.items() if keys.refine}

    @property
    def layout(self) -> str:
        """The layout under which dates become times."""
        if (dates := self.data.dates) and dates.layout:
            return dates.layout
        layouts = {model.layout for model in self.models.values() if model.joint}
        if len(layouts) > 1:
            raise ModelError("The models differ in layout, so [data.dates] must state `layout`.")
        return next(iter(layouts), LAYOUTS[0])

    def at(self, as_of: str | dt.date | None) -> Self:
        """Return the analysis with another as-of date or column, or as it is for None."""
        if as_of is None:
            return self
        data = self.data
        if data.dates is None:
            raise ModelError("An as-of date needs [data.dates], and this analysis has no dates.")
        return self.replace(data=data.replace(dates=data.dates.replace(as_of=as_of)))

    def chosen(self, asked: questions.Question) -> str:
        """Return the name of the first model that a section names, by default the file's first."""
        return next(iter(asked.model or self.models))


def read_analysis(path: str | PathLike[str]) -> Analysis:
    """Read and check an analysis file, with the life tables and outside counts that it names.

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
    beside_the_file = copy_context()
    beside_the_file.run(FOLDER.set, file.parent)
    try:
        return beside_the_file.run(Analysis.of, content)
    except (DataError, ModelError) as error:
        raise ModelError(f"{file}: {error}", options=error.options) from None


def _named_tables(models: Any) -> dict[str, dict[str, Any]]:
    """Return the tables under `[models]`, if their names can be those of files."""
    tables = models.values() if isinstance(models, dict) else ()
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise ModelError("Give each model a table, and at least one, as [models.main].")
    for name in models:
        if not _NAME.fullmatch(name) or _DEVICES.fullmatch(name.lower()):
            raise ModelError(
                f"{name!r} cannot name a model, as it becomes a file name. Use up to 50 letters, "
                "digits, '_' and '-'."
            )
    if len({name.casefold() for name in models}) < len(models):
        raise ModelError("Two names differ only in case, and would share a file on some systems.")
    return models


def _model(options: dict[str, Any], data: DataSection) -> Model:
    """Read a model. It need not name the columns that `[data]` makes for it."""
    for key in options:
        if get_close_matches(key, _REFINING, cutoff=0.75):
            one_of("key", key, _REFINING)
        if key in ("after", "clock", "after_baseline", "after_tve_cuts") and "kind" not in options:
            raise ModelError(f'`{key}` needs kind = "illness-death" too.')
    dates = data.dates
    if dates and dates.observed_from:
        options.setdefault("entry", "entry")
    if data.retention:
        options.setdefault("weights", "count")
    if data.changes:
        options = {"subject": data.changes.subject, "start": "start"} | options
        if options.get("entry") == "entry":  # The first start carries any late entry.
            del options["entry"]
    if isinstance(options.get("endpoints"), list):
        options["endpoints"] = [_endpoint(keys, data) for keys in options["endpoints"]]
    model = Model.from_dict(options)
    unit = model.time_unit
    if dates and unit and unit_name(unit) != dates.unit:
        raise ModelError(
            f"`time_unit` is {unit!r}, but [data.dates] makes times in {dates.unit}. Set "
            "`unit` there."
        )
    return model


def _endpoint(keys: Any, data: DataSection) -> Any:
    """Return an endpoint's keys, with the columns that `[data]` makes and its tables read."""
    if not isinstance(keys, dict) or "name" not in keys:
        return keys
    name = keys["name"]
    if data.dates and "time" not in keys:
        one_of("endpoint of [data.dates]", name, data.dates.events)
    if data.dates or data.long or data.adtte:
        keys = {"time": f"{name}_time", "event": f"{name}_event"} | keys
    if data.retention or data.curve:
        keys = {"time": "time", "event": "event"} | keys
    return keys | {key: _table(key, keys[key]) for key in keys.keys() & {"background", "external"}}


def _table(key: str, given: Any) -> Any:
    """Read the life table or the outside counts of an endpoint from the file that it names."""
    given = {"file": given} if isinstance(given, str) else given
    if not (isinstance(given, dict) and given.keys() & {"file", "table"}):
        raise ModelError(f'`{key}` names a file, as in {key} = {{ file = "table.csv" }}.')
    if "table" in given:
        return given
    with within(key):
        source = (FileSection if key == "external" else BackgroundSection).of(given)
    assert source.file
    with errors_led_by(f"The `{key}` in {source.file} cannot be used. "):
        read = partial(read_table, source.file, **source.reading)
        if key == "external":
            return External(read(columns=COUNTS))
        options = source.stated(*source.known_keys().keys() - FileSection.known_keys())
        return LifeTable(read(columns=["age", "hazard_per_year"]), **options)


def _open_questions(content: Any, key: str = "") -> Iterator[str]:
    """Yield each question that a drafted file still holds, after its key."""
    if isinstance(content, list):
        for item in content:
            yield from _open_questions(item, key)
    elif isinstance(content, dict):
        if list(content) == [QUESTION] and str(content[QUESTION]).endswith("?"):
            yield f"  `{key}`: {content[QUESTION]}"
        for name, value in content.items():
            yield from _open_questions(value, f"{key}.{name}".removeprefix("."))


def _syntax_hint(error: str, text: str) -> str:
    if re.search("Unescaped|hex value", error):
        return " Write a Windows path with / or in single quotes."
    at = re.search(r"Invalid value \(at line (\d+), column (\d+)", error)
    if at:
        rest = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :]
        if re.match(r"(?i)(true|false|t|f)\b", rest):
            return " Booleans are lower case in TOML: true and false."
    return ""
