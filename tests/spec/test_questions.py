"""A function, its section of an analysis file and its command take the same options."""

import re
from inspect import signature
from pathlib import Path

import pytest
import typer

import bayes_surv as bs
from bayes_surv.analysis.prediction.request import PredictionOptions
from bayes_surv.cli import app
from bayes_surv.spec import data_section as data
from bayes_surv.spec import questions
from bayes_surv.workflow.analysis_file import Analysis, Refining
from tests.support import trial, with_draws

Fit = bs.Fit
#: The arguments that take Python objects, and how a call shows and keeps its work.
OBJECTS = {"self", "model", "models", "data", "table", "subjects", "new", "fits", "executor"}
OBJECTS |= {"progress", "folder"}
SAMPLING = {"seed", "chains", "draws", "tune", "target_accept", "method", "backend"}
PREDICTIONS = [
    Fit.survival,
    Fit.cumulative_incidence,
    Fit.cured_share,
    Fit.mean_cumulative,
    Fit.risk,
    Fit.lifetime_value,
]
RESULTS = ["sensitivity", "subgroups", "scores"]
#: Each record, its functions, their options that a file gives elsewhere, and its further keys.
RECORDS = [
    (questions.PredictionsQuestion, PREDICTIONS, [], ["incidence", "cured", "mean_cumulative"]),
    (questions.ContrastQuestion, [Fit.contrast], [], []),
    (questions.HazardRatioQuestion, [Fit.hazard_ratio], [], []),
    (questions.TraceQuestion, [Fit.cohort_trace], [], []),
    (questions.ForecastQuestion, [Fit.forecast], [], []),
    (questions.ScoreQuestion, [Fit.score], [], []),
    (questions.BacktestQuestion, [bs.backtest], [], []),
    (questions.FamiliesQuestion, [bs.compare_families], ["seed"], []),
    (questions.SubgroupsQuestion, [bs.subgroups], ["seed"], []),
    (questions.SensitivityQuestion, [bs.sensitivity], ["seed"], []),
    (questions.ChecksQuestion, [Fit.check], [], []),
    (questions.ComparisonQuestion, [bs.compare], [], []),
    (Refining, [bs.refine], ["by", "replicates", "seed", "keep"], ["refine"]),
    (
        questions.Reporting,
        [Fit.report],
        ["path", "figures", "title", "checks", "by", "comparison", "predictions", *RESULTS],
        [],
    ),
    (data.FileSection, [bs.read_table], ["path", "columns"], []),
    (data.DatesSection, [bs.from_dates], [], []),
    (data.LongSection, [bs.from_long], [], []),
    (data.AdtteSection, [bs.from_adtte], [], []),
    (
        data.ChangesSection,
        [bs.from_changes, bs.from_events],
        ["changes"],
        ["event_log", "event_value", "censored_value"],
    ),
    (data.RetentionSection, [bs.from_retention], ["sheet", *data.DIALECT], []),
    (data.CurveSection, [bs.from_curve], ["points"], ["assign"]),
    (data.BackgroundSection, [bs.LifeTable], [], data.FileSection.known_keys()),
]
MODELS = {"a": {"endpoints": [{"name": "death", "time": "death_time", "event": "death"}]}}


def options_of(function):
    parameters = signature(function).parameters
    named = {name for name, option in parameters.items() if option.kind is not option.VAR_KEYWORD}
    if function.__qualname__.startswith("Predictions."):
        named |= PredictionOptions.__annotations__.keys()
    return named - OBJECTS


@pytest.mark.parametrize(
    ("record", "functions", "elsewhere", "further"), RECORDS, ids=[r[0].__name__ for r in RECORDS]
)
def test_every_option_is_a_key_and_every_key_an_option(record, functions, elsewhere, further):
    options = set().union(*map(options_of, functions)) - set(elsewhere)
    assert record.known_keys().keys() - questions.CONTEXT - set(further) == options


def test_the_options_of_fit_are_the_keys_of_sampling():
    assert options_of(bs.fit) == SAMPLING | {"keep"}
    keys = {"seed": 1, "chains": 2, "draws": 50, "tune": 50, "target_accept": 0.9}
    keys |= {"method": "nuts", "backend": "auto"}
    assert Analysis.of({"models": MODELS, "sampling": keys}).sampling.keys() == SAMPLING


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("sampling", "chains", 257),
        ("sampling", "draws", 9),
        ("sampling", "target_accept", 1),
        ("checks", "replicates", 199),
        ("checks", "replicates", 100_001),
        ("checks", "seed", -1),
        ("models", "max_fits", 1001),
    ],
)
def test_a_file_has_the_limits_of_the_function(section, key, value):
    model, table = Analysis.of({"models": MODELS}).models["a"], trial(2, 10)
    call = {
        "sampling": lambda **option: bs.fit(model, table, **option),
        "checks": with_draws(model, table, 2).check,
        "models": lambda **option: bs.refine(model, table, **option),
    }[section]
    with pytest.raises(bs.ModelError, match=key) as in_python:
        call(**{key: value})
    keys = {"a": MODELS["a"] | {key: value}} if section == "models" else {key: value}
    with pytest.raises(bs.ModelError, match=re.escape(str(in_python.value))):
        Analysis.of({"models": MODELS} | {section: keys})


@pytest.mark.parametrize(
    ("command", "record", "without_a_flag"),
    [
        ("predict", questions.PredictionsQuestion, {"file", "profiles"}),
        ("contrast", questions.ContrastQuestion, {"profile"}),
        ("hazard-ratio", questions.HazardRatioQuestion, {"profile"}),
        ("cohort-trace", questions.TraceQuestion, {"profile", "format"}),
        ("forecast", questions.ForecastQuestion, {"scenarios"}),
        ("score", questions.ScoreQuestion, {"file"}),
    ],
)
def test_every_key_is_a_flag(command, record, without_a_flag):
    flags = {flag.name for flag in typer.main.get_command(app).commands[command].params}
    assert record.known_keys().keys() - flags == without_a_flag


def test_the_manual_names_every_key():
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text(encoding="utf-8")
    asked = [record for record, *_ in RECORDS if record.__module__ == questions.__name__]
    keys = SAMPLING.union(*(record.known_keys() for record in asked))
    assert {key for key in keys if f"`{key}`" not in page} == set()


def test_refine_refuses_a_wrong_by_before_it_samples(monkeypatch):
    monkeypatch.setattr("bayes_surv.workflow.refinement.fit_prepared", None)
    with pytest.raises(bs.DataError, match="Did you mean 'arm'"):
        bs.refine(Analysis.of({"models": MODELS}).models["a"], trial(2, 10), by="arms")
