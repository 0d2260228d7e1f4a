import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.spec.toml_source import toml_source
from bayes_surv.workflow.analysis_file import Analysis, read_analysis
from bayes_surv.workflow.loading import load_rows, named_columns

MODEL = """
[models.main]
cluster = "site"
endpoints = [{ name = "death", time = "days", event = "died", formula = "log(age)" }]
"""
FULL = f"""
title = "A trial"
[data]
file = 'tables\\trial.csv'
decimal = ","
keep = "id"
{MODEL}
[sampling]
seed = 1
draws = 500
[checks]
by = ["arm"]
[predictions]
file = "new.csv"
times = [30, 365.5]
landmark = "tenure"
window = 90
horizon = 1000
value = 2
discount = 0.0001
[sensitivity]
model = "main"
frailty = ["gamma", "lognormal"]
alpha = [0, "estimated"]
tau = 0.5
baseline = ["weibull", {{ kind = "piecewise" }}]
priors = [{{ eta = {{ kind = "HalfNormal", sigma = 2 }} }}]
leave_cluster_out = true
"""
DATED = """
[data]
file = "table.csv"
[data.dates]
start = "signup"
events = { down = "downgraded", churn = "churned" }
as_of = 2021-01-21
[models.main]
endpoints = [{ name = "down" }, { name = "churn" }]
"""


@pytest.fixture
def read(tmp_path):
    def read(text, table=""):
        (tmp_path / "table.csv").write_text(table)
        (tmp_path / "analysis.toml").write_text(text, encoding="utf-8-sig")
        return read_analysis(tmp_path / "analysis.toml")

    return read


def test_every_section_is_read(read, tmp_path):
    analysis = read(FULL)
    death = bs.Endpoint("death", "days", "died", formula="log(age)")
    assert analysis.models == {"main": bs.Model(death, cluster="site")}
    assert analysis.data.file == tmp_path / "tables" / "trial.csv"
    assert named_columns(analysis) == ["days", "died", "site", "age", "arm", "id"]
    assert analysis.sampling == {"seed": 1, "draws": 500}
    assert analysis.predictions.times == [30, 365.5]
    choices = analysis.sensitivity.arguments
    assert (choices["alpha"], choices["tau"]) == ([0, None], [0.5])
    assert choices["baseline"] == [bs.Weibull(), bs.Piecewise()]
    assert choices["priors"] == [{"eta": bs.Prior("HalfNormal", sigma=2)}]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("title", "titel", "Unknown key 'titel'. Did you mean 'title'"),
        ("[sampling]", "[samplng]", "Did you mean 'sampling'"),
        ("draws", "drawz", "In `sampling.drawz`: Unknown option 'drawz'. Did you mean 'draws'"),
        ("500", '"500"', "In `sampling.draws`: draws must be a whole number"),
        ("500", "true", "sampling.draws"),
        ("500", "0", "sampling.draws"),
        ("cluster =", "clustr =", "In `models.main`.*Did you mean 'cluster'"),
        ("formula", "formla", "models.main.*Did you mean 'formula'"),
        ('"lognormal"', '"lognormel"', "sensitivity.frailty.*Did you mean 'lognormal'"),
        ('model = "main"', 'model = "mian"', "sensitivity.model 'mian'. Did you mean 'main'"),
        ('landmark = "tenure"', "", "`window` needs `landmark`"),
        ("365.5", "nan", "predictions.times"),
        ("models.main", 'models."../main"', "becomes a file name"),
        ("models.main", "models.NUL", "becomes a file name"),
        ("keep =", "dataset =", "`file` or `dataset`, not both"),
        ("'tables\\trial.csv'", '"C:\\Users\\trial.csv"', "line 4.*Windows path"),
        (MODEL, "", "`models` is required"),
    ],
)
def test_a_mistake_names_its_key(read, right, wrong, message):
    with pytest.raises(bs.ModelError, match=message):
        read(FULL.replace(right, wrong))


@pytest.mark.parametrize(
    "formula",
    ["open('{}', 'w')", "__import__('pathlib').Path('{}').touch()", "I(age.to_csv('{}'))"],
)
def test_a_formula_runs_nothing(read, tmp_path, formula):
    with pytest.raises(bs.ModelError, match=r"models\.main"):
        read(MODEL.replace("log(age)", formula.format(tmp_path / "ran")))
    assert not (tmp_path / "ran").exists()


def test_a_missing_file_is_a_model_error(tmp_path):
    with pytest.raises(bs.ModelError, match="Cannot read"):
        read_analysis(tmp_path / "absent.toml")


def test_dates_give_the_models_their_columns(read):
    table = "Signup,Downgraded,Churned\n2021-01-01,2021-01-05,2021-01-10\n"
    analysis = read(DATED, table)
    assert analysis.models["main"].endpoints[1] == bs.Endpoint("churn", "churn_time", "churn_event")
    assert load_rows(analysis).loc[2, ["down_time", "churn_time"]].tolist() == [4, 9]
    competing = read(DATED + 'layout = "competing"\ntau = 0', table)
    assert load_rows(competing).loc[2, ["churn_time", "churn_event"]].tolist() == [4, 0]


def test_late_observation_is_never_ignored(read):
    late = DATED.replace("as_of", "observed_from = 2021-01-03\nas_of")
    with pytest.raises(bs.ModelError, match="entry_scheme"):
        read(late)
    assert read(late + 'entry_scheme = "alive"').models["main"].entry == "entry"


def test_times_from_dates_cannot_be_mislabelled(read):
    with pytest.raises(bs.ModelError, match="makes times in days"):
        read(DATED + 'time_unit = "years"')


def test_a_mistake_in_dates_is_reported_once(read):
    with pytest.raises(bs.ModelError, match=r"^\S+ In `data.dates`: The key `as_of` is required.$"):
        read(DATED.replace("as_of = 2021-01-21", ""))


@pytest.mark.parametrize(
    "section",
    [
        '[data.adtte]\nendpoints = { death = "OS" }',
        '[data.long]\nsubject = "USUBJID"\nendpoint = "PARAMCD"\ntime = "AVAL"\nevent = "CNSR"\n'
        'event_value = 0\nendpoints = { death = "OS" }',
    ],
)
def test_long_tables(read, tmp_path, section):
    text = f'{section}\n[models.os]\nendpoints = [{{ name = "death" }}]'
    analysis = read(text, "USUBJID,PARAMCD,AVAL,CNSR\nA,OS,5,0\nA,PFS,2,0\nB,OS,7,1\n")
    table = load_rows(analysis, tmp_path / "table.csv")
    assert table[["death_time", "death_event"]].to_numpy().tolist() == [[5, 1], [7, 0]]
    with pytest.raises(bs.ModelError, match="names no data"):
        load_rows(analysis)


def test_shipped_tables(read):
    assert len(load_rows(read(f'[data]\ndataset = "bmt"{MODEL}'))) == 137
    with pytest.raises(bs.ModelError, match="Did you mean 'colon'"):
        load_rows(read(f'[data]\ndataset = "kolon"{MODEL}'))


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(k)} = {as_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value) if isinstance(value, str | bool) else str(value)


def places(value):
    """Yield every container and key in a parsed file."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


WORDS = st.text(max_size=4) | st.sampled_from(["kind", "name", "gamma", "Normal", "tau", "a + b"])
VALUES = st.recursive(
    WORDS | st.integers() | st.floats() | st.booleans() | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize("text", [FULL, DATED], ids=["full", "dated"])
@given(data=st.data())
def test_any_file_gives_an_analysis_or_a_model_error(tmp_path_factory, text, data):
    content = tomllib.loads(text)
    container, key = data.draw(st.sampled_from(list(places(content))))
    container[key] = data.draw(VALUES)
    lines = "\n".join(f"{key} = {as_toml(value)}" for key, value in content.items())
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_bytes(lines.encode() + data.draw(st.just(b"") | st.just(b"") | st.binary()))
    try:
        assert isinstance(read_analysis(path), Analysis)
    except bs.ModelError as error:
        assert "any.toml" in str(error)


@pytest.mark.parametrize(
    ("value", "hinted"), [("True", True), ("FALSE", True), ("{ a = True }", True), ("Tokyo", False)]
)
def test_booleans_in_capitals_are_explained(tmp_path, value, hinted):
    (tmp_path / "a.toml").write_text(f"# True\n[checks]\nenabled = {value}\n")
    with pytest.raises(bs.ModelError, match="no valid TOML") as caught:
        read_analysis(tmp_path / "a.toml")
    assert ("lower case" in str(caught.value)) == hinted


def test_several_event_values(read):
    model = 'endpoints = [{ name = "a", time = "t", event = "e", event_value = [1, "dead"] }]'
    assert read(f"[models.m]\n{model}").models["m"].endpoints[0].event_value == (1, "dead")


def test_refine_is_a_switch_of_each_model(read):
    others = [MODEL.replace("main", name) for name in "bc"]
    text = f"{MODEL}refine = true{others[0]}refine = true\nmax_fits = 3{others[1]}"
    assert read(text).refined == {"main": 10, "b": 3}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('refine = "yes"', "In `models.main.refine`: refine must be true or false"),
        ("refien = true", "Did you mean 'refine'"),
        ("max_fits = 3", "`max_fits` needs `refine = true`"),
        ("refine = true\nmax_fits = 0", "In `models.main.max_fits`"),
        ("refine = true\n[checks]\nenabled = false", "`refine` follows the checks"),
        ('clock = "forward"', '`clock` needs kind = "illness-death"'),
        ("[refining]", "Unknown key 'refining'"),
        ('[[hazard_ratios]]\nmodel = "man"\ncovariate = "a"\nvalues = [0, 1]', "'main'"),
    ],
)
def test_mistakes_about_refining_and_hazard_ratios(keys, message, read):
    with pytest.raises(bs.ModelError, match=message):
        read(MODEL + keys)


FIRST = bs.Endpoint("재발 1", "t", "d", formula="""tve(C(g, "a b")) + `x'y`""", tve_cuts=[1, 2.5])
LAST = bs.Endpoint(
    "e", "t2", "d2", baseline=bs.Piecewise(7), event_value=['"dead"', 2], strata="s\x7f😀"
)


@pytest.mark.parametrize(
    "model",
    [
        bs.Model(LAST),
        bs.Model(FIRST.replace(composite=False), LAST, copula="asymmetric-clayton", tau=0.25),
        bs.IllnessDeath(
            FIRST,
            LAST,
            after="tve(x) + log(t)",
            after_tve_cuts=[1e-7, 3],
            after_baseline="weibull",
            clock="forward",
            cluster="c",
            alpha=0,
            priors={
                "beta_재발 1": bs.Horseshoe(),
                "beta_e_after": bs.Prior("Normal", mu=[0, 1], sigma=2),
            },
        ),
    ],
)
def test_a_model_is_written_as_a_file_reads_it(model, read):
    assert read(toml_source(model, "é")).models == {"é": model}
