"""`compare_families`, and the extrapolation options of analysis files, commands and reports."""

import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayes_surv as bs
from bayes_surv.analysis.prediction.families import Families
from bayes_surv.cli import main
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.sections.alternatives import own_tail
from bayes_surv.spec.toml_source import toml_source
from bayes_surv.workflow import runner
from bayes_surv.workflow.analysis_file import read_analysis
from bayes_surv.workflow.families import STANDARD, PreparedFamilies, compare_families
from tests.analysis.test_economics import FOLLOW_UP, RATES, TABLE, fixed, years
from tests.report.blocks import Section, findings, lead_of, other_effects
from tests.support import with_draws

cure, methods, opening, predictions = map(Section, ["cure", "methods", "opening", "predictions"])

DEATH = bs.Endpoint("death", "death_time", "death", formula="arm")
LIFE = "age,hazard_per_year\n0,0.01\n70,0.05\n"
COUNTS = "start,stop,at_risk,survivors\n6,10,50,20\n"
ANALYSIS = """
[data]
file = "trial.csv"
[checks]
enabled = false
[models.a]
time_unit = "years"
[[models.a.endpoints]]
name = "death"
time = "death_time"
event = "death"
formula = "arm"
baseline = "exponential"
"""
TABLES = 'background = { file = "life.csv", age = "years" }\nexternal = "counts.csv"\n'


def constant_or_median_3(made, *_, **__):
    """Stand in for sampling: the hazards of `RATES`, or a log-logistic with S = 1 / (1 + t / 3)."""
    model = made.resolved.model
    if model.endpoints[0].baseline.kind == "exponential":
        return fixed("one", 2).fitted
    values = {"hazard_death": 1 / 3, "beta_death": 0, "shape_death": 1}
    return with_draws(model, made.table, 2, **values).fitted


def ranked(fits, **_):
    scores = {"elpd": [-1.0, -3.0], "elpd_diff": [0, -2.0], "dse": 1.0, "km_distance": 5.0}
    return pd.DataFrame(scores, list(fits)[::-1])


@pytest.fixture
def unsampled(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bayes_surv.workflow.families.fit_prepared", constant_or_median_3)
    monkeypatch.setattr("bayes_surv.workflow.families.compare", ranked)
    monkeypatch.setattr(runner, "fit", lambda *_, **__: fixed("one", 20))
    monkeypatch.setattr("bayes_surv.report.findings._priors", lambda _: "Left out.")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    TABLE.assign(years=60).to_csv("trial.csv", index=False)
    Path("life.csv").write_text(LIFE)
    Path("counts.csv").write_text(COUNTS)


def test_each_family_has_its_fit_and_its_tail_by_arm(unsampled):
    chosen = ["exponential", "loglogistic"]
    result = compare_families(bs.Model(DEATH), TABLE, horizon=30, families=chosen, progress=False)
    table = result.table
    assert table["family"].tolist() == ["loglogistic"] * 2 + ["exponential"] * 2
    assert table["group"].tolist() == ["arm = 0", "arm = 1"] * 2
    assert table["elpd"].tolist() == [-1, -1, -3, -3]
    np.testing.assert_allclose(table["survival"], [1 / 11, 1 / 11, *np.exp(-30 * RATES[:, 1])])
    areas = [3 * np.log(11)] * 2 + list(years("one", 30)[:, 0])
    np.testing.assert_allclose(table["restricted_mean"], areas, rtol=1e-5)
    share = 1 - np.log1p(FOLLOW_UP / 3) / np.log(11)
    assert table["extrapolated_share"][0] == pytest.approx(share, abs=1e-5)

    treated = TABLE.query("arm == 1").sort_values("death_time")
    product_limit = np.cumprod(1 - treated["death"] / np.arange(len(treated), 0, -1))
    observed = result.observed.query("group == 'arm = 1'")["survival"]
    np.testing.assert_allclose(observed, [1, *product_limit])
    assert (len(result.plot()), list(result.fits)) == (2, chosen)
    *_, tails = Section("alternatives").families(result, "", found=findings(result.fits[chosen[0]]))
    assert [float(row[3]) for row in tails.rows[:2]] == pytest.approx(areas[::2], rel=1e-3)


def plan(model, table=TABLE, chosen=STANDARD, by=None):
    return PreparedFamilies.of(model, table, chosen, by=by)


@pytest.mark.parametrize("key", ["beta_death", "beta_death[arm]"])
def test_a_prior_on_a_hazard_ratio_is_not_read_as_one_on_a_time_ratio(key):
    prior = bs.Prior("Normal", mu=-0.5, sigma=0.1)
    made = plan(bs.Model(DEATH, priors={key: prior}))
    kept = [name for name, own in made.prepared.items() if own.resolved.model.priors]
    assert (list(made.prepared), kept) == (list(STANDARD), list(STANDARD[:4]))
    assert f"gamma has the default in place of your prior on {key}." in made.notes


def test_a_family_that_the_model_refuses_is_listed():
    varying = bs.Model(DEATH.replace(formula="arm + (arm | centre)"), cluster="centre")
    assert list(plan(varying, chosen=["weibull", "gamma"]).failures) == ["gamma"]
    with pytest.raises(bs.DataError, match="at most 6 groups"):
        plan(bs.Model(DEATH), chosen=STANDARD[:2], by="age")


def test_a_run_compares_families_and_lets_an_effect_wane(unsampled):
    waning = 'waning = { covariate = "arm", to = 0, start = 2, stop = 2 }'
    contrast = f'[[contrasts]]\ncovariate = "arm"\nvalues = [0, 1]\ntimes = 10\n{waning}\n'
    chosen = '[families]\nhorizon = 30\nfamilies = ["exponential", "log-logistic"]\n'
    Path("a.toml").write_text(ANALYSIS + contrast + chosen)
    done = bs.run("a.toml", progress=False)
    control, treated = RATES[:, 1]
    gain = np.exp(-2 * treated - 8 * control) - np.exp(-10 * control)
    assert done.contrasts["a"][0].table["mean"].item() == pytest.approx(gain)
    assert pd.read_csv(done.folder / "tables/families.csv")["survival"][0] == pytest.approx(1 / 11)
    page = done.report.read_text(encoding="utf-8")
    assert "Families of baseline" in page and "Under waning, the log hazard ratio" in page

    command = f"contrast {done.folder} --covariate arm --values 0,1 --times 10 --waning arm=0,2,2"
    with pytest.raises(SystemExit, match="0"):
        main(shlex.split(command))
    assert pd.read_csv("contrasts.csv")["mean"].item() == pytest.approx(gain)


def test_an_endpoint_reads_its_tables_from_files(unsampled):
    Path("a.toml").write_text(f'{ANALYSIS}{TABLES}cure = "arm"')
    spec = read_analysis("a.toml")
    (endpoint,) = spec.models["a"].endpoints
    assert endpoint.background == bs.LifeTable(pd.read_csv("life.csv"), age="years")
    assert endpoint.external == bs.External(pd.read_csv("counts.csv"))
    assert endpoint.cure == "arm"

    code = toml_source(spec.models["a"], "a")
    (pasted,) = tomllib.loads(code)["models"]["a"]["endpoints"]
    assert pasted["background"] == {"file": "YOUR LIFE TABLE", "age": "years", "by": []}

    # An interrupted run must not resume with a fit to another life table.
    before = runner._digest(Path("a.toml"), spec, TABLE)
    Path("life.csv").write_text(LIFE.replace("0.05", "0.06"))
    assert runner._digest(Path("a.toml"), read_analysis("a.toml"), TABLE) != before


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('background = "absent.csv"', "absent.csv"),
        ('background = { file = "counts.csv" }', "`background` in counts.csv"),
        ('background = { file = "life.csv", bye = "sex" }', "Did you mean 'by'"),
        ("external = 3", "names a file"),
        ('[predictions]\ntimes = 1\nwaning = { covariate = "arm" }', "waning`: The key `to` is"),
        ('[families]\nfamilies = ["weibul", "gamma"]', "Did you mean 'weibull'"),
    ],
)
def test_mistakes_in_the_file_are_named(unsampled, keys, message):
    Path("a.toml").write_text(ANALYSIS + keys)
    with pytest.raises(bs.ModelError, match=message):
        read_analysis("a.toml")


def words(section, endpoint, table=TABLE, **values):
    fit = with_draws(bs.Model(endpoint, time_unit="years"), table, 10, **values)
    blocks = section(Findings.of("", fit.fitted, False, None, False))
    return " ".join(str(own) for block in blocks for own in vars(block).values())


def main_finding(found):
    return opening.finding(found, lead_of(found))


def methods_with_the_tail(found):
    return methods.methods(found, True)


@pytest.mark.parametrize("section", [main_finding, other_effects, methods_with_the_tail])
def test_time_ratios_are_called_time_ratios(unsampled, section):
    endpoint = DEATH.replace(baseline="lognormal", formula="arm + size")
    table = TABLE.assign(size=np.arange(len(TABLE)))
    text = words(section, endpoint, table, beta_death=np.log(2)).lower()
    assert ("time ratio" in text, "hazard ratio" in text) == (True, False)
    if section is main_finding:
        assert "100% longer with arm = 1 than with arm = 0 (time ratio 2)" in text
        assert "the probability that it is longer is over 99%" in text


def test_cure_is_shown_without_its_small_groups(unsampled):
    table = TABLE.assign(job=np.repeat(["clerk", "Zq pilot", "cook"], [30, 2, 28]))
    endpoint = DEATH.replace(cure='arm + C(job, "clerk")')
    text = words(cure.cure, endpoint, table, cured_death=0.25, beta_cure_death=np.log(3))
    assert "The share cured of death is 0.25 at average covariates." in text
    assert ("'job: cook vs clerk', '3'" in text, "Zq" in text) == (True, False)


def test_the_methods_name_what_the_tail_rests_on(unsampled):
    life = bs.LifeTable(pd.read_csv("life.csv"), age="years")
    endpoint = DEATH.replace(background=life, external=bs.External(pd.read_csv("counts.csv")))
    table = TABLE.assign(years=60)
    text = words(methods_with_the_tail, endpoint, table)
    for phrase in ("life table by years", "outside count", "from time 6 to 10", "random walk"):
        assert phrase in text
    assert "excess hazard ratio" in words(main_finding, endpoint, table)


@pytest.mark.parametrize(("start", "when"), [(730.5, "between 2 and 5"), (1826.25, "at 5")])
def test_waning_is_told_with_the_names_and_in_a_readable_unit(tmp_path, start, when):
    fit = with_draws(bs.Model(DEATH, time_unit="days"), TABLE, 40)
    waning = bs.Waning("arm", to=0, start=start, stop=1826.25)
    result = fit.contrast("arm", [0, 1], times=3000, waning=waning)
    names = {"arm": {"name": "treatment", "levels": {0: "placebo"}}}
    path = fit.report(tmp_path / "page.html", predictions=result, names=names, checks=False)
    page = path.read_text(encoding="utf-8")
    assert f"The effect of treatment wanes to that of placebo {when} years." in page
    assert "effect of arm wanes" not in page and "PyMC" not in page.partition("</header>")[0]


def test_waning_to_a_small_group_is_not_shown():
    table = TABLE.assign(job=np.repeat(["clerk", "Zq pilot", "cook"], [30, 2, 28]))
    fit = with_draws(bs.Model(DEATH.replace(formula="job")), table)
    result = fit.survival(table, 1, waning=bs.Waning("job", to="Zq pilot", start=0, stop=1))
    found = findings(fit)
    contents = Contents([found], predictions=[result])
    (said,) = predictions.predictions(contents, found, lead_of(found, result))
    assert "Not shown" in said.text and "Zq" not in said.text


def test_the_general_population_is_drawn_beside_a_model_with_a_life_table(tmp_path, monkeypatch):
    rates = pd.DataFrame({"age": [0], "hazard_per_year": [0.02]})
    death = DEATH.replace(background=bs.LifeTable(rates, "years_old", multiplier=3))
    spec = bs.Model(death.replace(baseline="exponential"), time_unit="years")
    fit = with_draws(spec, TABLE.assign(years_old=50), 4, hazard_death=0.1, beta_death=0.0)
    lived = fit.restricted_mean(fit.data, 30)
    tail = own_tail(Contents([findings(fit)], predictions=[lived]))
    general = tail.population.query("group == 'arm = 1'")
    assert general["survival"].tolist() == pytest.approx(np.exp(-0.02 * general["time"]))
    fitted, population, _ = tail.plot(Figure().subplots(1, 2), "hazard")[0].lines
    assert fitted.get_ydata() == pytest.approx(0.1 + 3 * 0.02)
    assert population.get_ydata() == pytest.approx(0.02)
    titles, plot = [], Families.plot

    def watched(self, **options):
        titles.append([ax.get_title() for ax in np.ravel(plot(self, **options))])

    monkeypatch.setattr(Families, "plot", watched)
    options = {"checks": False, "figures": tmp_path, "names": {"arm": {"levels": {1: "drug"}}}}
    fit.report(tmp_path / "page.html", predictions=lived, **options)
    assert titles[:2] == [["arm = 0", "drug"]] * 2
    drawn = {path.stem for path in tmp_path.glob("families*")}
    assert drawn == {"families", "families-hazard", "families-log-cumulative"}
