"""Blank covariates: imputed, made a level, or refused."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.analysis.new_clusters import by_cluster
from bayes_surv.analysis.pointwise import by_subject
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.mixing import within_imputations
from bayes_surv.inference.sharing import shareable
from tests.support import cox, trial, with_draws
from validation.designs import model as joint_model

RATE, ARM, FLAG = 0.2, -0.5, 1.2


def death(formula, missing="impute", baseline="exponential", **options):
    endpoint = bs.Endpoint("death", "time", "event", formula=formula, baseline=baseline)
    return bs.Model(endpoint, missing=missing, **options)


def cohort(n=400, seed=0):
    """Return a cohort in which the flag and the size confound the arm."""
    rng = np.random.default_rng(seed)
    size = rng.normal(size=n)
    flag = 1.0 * (rng.random(n) < 0.4)
    arm = 1 * (rng.random(n) < 0.25 + 0.5 * flag)
    time = rng.exponential(np.exp(-ARM * arm - FLAG * flag - 0.7 * size) / RATE)
    table = pd.DataFrame({"arm": arm, "flag": flag, "size": size, "dose": np.exp(size)})
    table["age"] = 60 + 6 * size + 8 * rng.normal(size=n)
    table["stage"] = rng.choice(["I", "II", "III"], n)
    return table.assign(time=np.minimum(time, 6), event=1 * (time < 6))


def blanked(table, *names, seed=0, event="event"):
    """Return the table with more blanks among those who had the event."""
    rng = np.random.default_rng(seed)
    chance = 0.15 + 0.3 * table[event]
    return table.assign(**{n: table[n].mask(rng.random(len(table)) < chance) for n in names})


@pytest.fixture(scope="module")
def known():
    """A fit whose hazard is RATE exp(ARM arm + FLAG flag), and P(flag | arm) in its table."""
    table = cohort(4000)
    level = RATE * np.exp(ARM * table["arm"].mean() + FLAG * table["flag"].mean())
    fit = with_draws(death("arm + flag"), table, hazard_death=level, beta_death=[ARM, FLAG])
    return fit, table.groupby("arm")["flag"].mean()


def by_hand(share, arm, times):
    """Return survival and its density, as a mixture of the two exponentials."""
    rates = RATE * np.exp(ARM * arm + FLAG * np.array([0, 1]))
    parts = [1 - share, share] * np.exp(-np.outer(times, rates))
    return parts.sum(axis=1), parts @ rates


@pytest.fixture(scope="module")
def imputed():
    table = blanked(cohort(), "flag", "size", "stage")
    return bs.fit(death("arm + flag + size + stage"), table, seed=1, progress=False)


def test_the_default_refuses_and_names_the_options():
    with pytest.raises(bs.DataError, match=r'missing="impute".*missing="level"') as error:
        prepare(death("size", "refuse"), blanked(cohort(), "size"))
    assert "missing" in error.value.options


@pytest.mark.parametrize("name", ["time", "event", "stage"])
def test_an_outcome_or_a_cluster_is_never_imputed(name):
    audit = bs.audit(death("size", cluster="stage"), blanked(cohort(), name))
    assert not audit.passed
    assert set(audit.problems["column"]) == {name}


def test_a_faulty_cell_is_no_blank():
    table = blanked(cohort(), "size").astype({"size": object})
    table.loc[3, "size"] = "12 mm"
    assert bs.audit(death("size"), table).problems["row"].tolist() == [3]
    assert bs.audit(death("size", invalid="drop"), table).counts["dropped"] == 1
    assert not bs.audit(death("arm + size"), table.assign(size=np.nan)).passed


def test_the_audit_counts_the_blanks_and_states_the_assumption():
    table = blanked(cohort(), "size", "stage")
    audit = bs.audit(death("arm + size + stage"), table)
    assert audit.passed
    assert audit.blanks == {name: table[name].isna().sum() for name in ("size", "stage")}
    assert f"blank for {table.isna().any(axis=1).sum()} subjects" in str(audit)
    assert "missing at random" in str(audit)


def test_a_level_is_the_same_as_a_label_written_in():
    table = blanked(cohort(), "stage", "flag")
    made = prepare(death("stage + C(flag)", "level"), table)
    written = table.assign(stage=table["stage"].fillna("Z"), flag=table["flag"].fillna(2))
    plain = prepare(death("stage + C(flag)", "refuse"), written)
    assert made.resolved.encodings[0].terms[2] == "stage[T.(missing)]"
    np.testing.assert_allclose(made.subjects.covariates.design, plain.subjects.covariates.design)

    fit = with_draws(death("stage + C(flag)", "level"), table, draws=4)
    same = with_draws(death("stage + C(flag)", "refuse"), written, draws=4)
    pd.testing.assert_frame_equal(
        fit.survival(table[:9], 2).table, same.survival(written[:9], 2).table
    )
    with pytest.raises(bs.DataError, match=r"'flag' has a missing value.*impute"):
        prepare(death("flag", "level"), table)


def test_a_new_row_is_averaged_over_its_blank(known):
    fit, shares = known
    new, times = pd.DataFrame({"arm": [1], "flag": [None]}), np.array([1.0, 4.0])
    survival, density = by_hand(shares[1], 1, times)

    def close(result, expected, column="mean"):
        np.testing.assert_allclose(result.table[column], expected, rtol=2e-3)

    close(fit.survival(new, times), survival)
    close(fit.hazard(new, times), density / survival)
    close(fit.cumulative_hazard(new, times), -np.log(survival))
    close(fit.quantile(new, 1 - survival), times, "median")
    # Having lasted to 1, the subject is less likely to have the flag.
    close(fit.risk(new, 1, 3), 1 - survival[1] / survival[0])


def test_a_column_without_blanks_in_the_fit_may_be_blank_later(known):
    fit, _ = known
    share = fit.data.query("flag == 1")["arm"].mean()
    expected = np.dot([1 - share, share], np.exp(-3 * RATE * np.exp(FLAG + ARM * np.arange(2))))
    found = fit.survival(pd.DataFrame({"arm": [np.nan], "flag": [1]}), 3).table["mean"]
    np.testing.assert_allclose(found, expected, rtol=2e-3)


def test_a_contrast_imputes_from_the_arm_that_a_row_really_had(known):
    fit, shares = known
    treated = pd.DataFrame({"arm": [1], "flag": [np.nan]})
    line = fit.contrast("arm", [0, 1], 3, population=treated).table.iloc[0]
    expected = [by_hand(shares[1], arm, [3])[0][0] for arm in (0, 1)]
    np.testing.assert_allclose([line["at_reference"], line["at_value"]], expected, rtol=2e-3)

    waned = fit.survival(treated, 3, waning=bs.Waning("arm", to=0, start=0, stop=1e-6))
    np.testing.assert_allclose(waned.table["mean"], expected[0], rtol=2e-3)
    with pytest.raises(bs.DataError, match="missing value"):
        fit.contrast("arm", [0, np.nan], 3, population=treated)


def test_several_blank_numbers_keep_their_dependence():
    table = cohort(6000)
    beta = np.array([0.7, 0.05])
    fit = with_draws(death("size + age"), table, hazard_death=RATE, beta_death=beta)
    x = table[["size", "age"]]
    expected = np.exp(-8 * RATE * np.exp((x - x.mean()) @ beta)).mean()
    new = pd.DataFrame({"size": [np.nan], "age": [np.nan]})
    np.testing.assert_allclose(fit.survival(new, 8).table["mean"], expected, atol=0.012)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 59), min_size=1, max_size=6, unique=True))
def test_a_prediction_does_not_depend_on_the_other_rows(imputed, rows):
    table = imputed.data[:60]
    among = imputed.risk(table, 1, 2, draws=3).table["mean"].iloc[rows]
    alone = imputed.risk(table.iloc[rows], 1, 2, draws=3).table["mean"]
    np.testing.assert_allclose(alone, among, rtol=1e-9)


def test_the_likelihood_of_a_row_is_averaged_over_its_blank():
    table = cohort(2000)
    table.loc[::2, "flag"] = np.nan
    fit = with_draws(death("arm + flag"), table, hazard_death=RATE, beta_death=[ARM, FLAG])
    fitted = fit.fitted
    shares = table.groupby("arm")["flag"].transform("mean")
    weights = np.column_stack([1 - table["flag"].fillna(shares), table["flag"].fillna(shares)])
    linear = np.add.outer(ARM * table["arm"].to_numpy(), [0, FLAG])
    rates = RATE * np.exp(linear - fitted.resolved.encodings[0].centre @ [ARM, FLAG])
    time, event = table[["time"]].to_numpy(), table[["event"]].to_numpy()
    expected = np.log((weights * rates**event * np.exp(-rates * time)).sum(axis=1))

    for rows in (slice(None), slice(50)):  # by the kernel, and by the readable likelihood
        chunks = by_subject(fitted.resolved, fitted.values(), fitted.data.fitted.take(rows))
        found = np.vstack([chunk for _, chunk in chunks])[:, 0]
        np.testing.assert_allclose(found, expected[rows], atol=3e-3)
    whole = by_cluster(
        fit.model, fitted.values(), fitted.data.fitted.take(slice(50)), np.zeros(50, int)
    )
    np.testing.assert_allclose(whole, expected[:50].sum(), atol=0.02)


def test_imputation_recovers_what_the_complete_cases_lose():
    whole = cohort(6000)
    chance = np.where((whole["event"] == 1) & (whole["arm"] == 1), 0.7, 0.2)
    lost = np.random.default_rng(1).random(len(whole)) < chance
    table = whole.assign(dose=whole["dose"].mask(lost))
    fit = bs.fit(death("arm + flag + log(dose)"), table, seed=1, progress=False)
    terms = ["arm", "flag", "size"]
    expected, se = cox(whole["time"], whole["event"], whole[terms])
    complete = cox(whole["time"][~lost], whole["event"][~lost], whole[terms][~lost])[0]
    beta = fit.idata.posterior["beta_death"]
    assert abs(complete[0] - expected[0]) > 8 * se[0]
    assert (abs(beta.mean(("chain", "draw")) - expected) < 2.5 * se).all()
    assert beta.std(("chain", "draw"))[2] > 1.05 * se[2]
    # The fitted subjects' own average uses what their outcomes say of the blanks.
    average = fit.contrast("arm", [0, 1], 3, draws=50).table["at_reference"]
    of_whole = fit.contrast("arm", [0, 1], 3, population=whole, draws=50).table["at_reference"]
    np.testing.assert_allclose(average, of_whole, atol=0.012)


@pytest.mark.long
def test_like_rows_with_several_blanks_are_not_imputed_from_one_sample():
    whole = cohort(4000)
    lost = np.random.default_rng(1).random(len(whole)) < 0.15 + 0.3 * whole["event"]
    table = whole.assign(size=whole["size"].mask(lost), age=whole["age"].mask(lost))
    fit = bs.fit(death("arm + flag + size + age"), table, seed=1, progress=False)
    expected, se = cox(whole["time"], whole["event"], whole[["arm", "flag", "size", "age"]])
    beta = fit.idata.posterior["beta_death"].mean(("chain", "draw"))
    assert (abs(beta - expected) < 3 * se).all()


@pytest.mark.long
def test_recurrent_events_impute():
    again = bs.Endpoint("again", "stop", "event", formula="flag", recurrent=True)
    model = bs.Model(again, subject="id", start="start", missing="impute")
    truth = {"hazard_again": 1.5, "eta": 0.3, "beta_again": 1.0}
    rows = bs.simulate(model, pd.DataFrame({"flag": [0, 1] * 200}), truth, censoring=2, seed=1)
    # Those with many events lose their value, so the complete cases hide much of the effect.
    many = rows.groupby("id")["event"].transform("sum") > 3
    table = rows.assign(flag=rows["flag"].mask(many & (rows["id"] % 10 < 7)))
    beta = bs.fit(model, table, seed=1, progress=False).idata.posterior["beta_again"]
    assert abs(beta.mean() - 1) < 3 * beta.std() < 0.45


def test_convergence_is_judged_within_imputations():
    rng = np.random.default_rng(0)
    imputation = np.arange(1000) // 10
    within, between = rng.normal(size=(4, 1000, 1)), rng.normal(size=(100, 1))
    centred, error = within_imputations(within + between[imputation], imputation)
    assert centred.std() == pytest.approx(1, abs=0.05)
    assert error == pytest.approx(np.sqrt(0.5 / 100), rel=0.3)
    assert within_imputations(within + between.cumsum(axis=0)[imputation], imputation)[1] > 0.3
    apart = within + np.arange(4)[:, None, None]
    np.testing.assert_allclose(
        within_imputations(apart, imputation)[0].mean(axis=(1, 2)), np.arange(4), atol=0.15
    )


def test_an_imputed_fit_is_whole_and_survives_saving(imputed, tmp_path):
    assert imputed.diagnostics().passed
    assert imputed.diagnostics().imputations >= 100
    assert imputed.idata.posterior.sizes["draw"] == 1000
    assert imputed.data["size"].isna().any()
    imputed.save(tmp_path / "fit.nc")
    loaded = bs.load(tmp_path / "fit.nc")
    assert loaded.diagnostics().notes == imputed.diagnostics().notes
    assert loaded.loo(progress=False).elpd == imputed.loo(progress=False).elpd
    for ask in (
        lambda fit: fit.contrast("arm", [0, 1], 3, draws=20),
        lambda fit: fit.survival(imputed.data[:20], 3, draws=20),
        lambda fit: fit.check(by="size", replicates=200, progress=False),
    ):
        pd.testing.assert_frame_equal(ask(loaded).table, ask(imputed).table)


def test_a_fit_without_its_data_predicts_blanks_and_holds_nobody(imputed, tmp_path):
    imputed.save(tmp_path / "fit.nc", include_data=False)
    loaded, rows = bs.load(tmp_path / "fit.nc"), imputed.data[:20]
    pd.testing.assert_frame_equal(
        loaded.survival(rows, 3, draws=20).table, imputed.survival(rows, 3, draws=20).table
    )
    (size,) = (one for one in loaded.fitted.resolved.covariate_model.columns if one.name == "size")
    assert not np.isin(size.values, imputed.data["size"]).any()
    assert min(size.shares) * imputed.data["size"].count() >= 4.99

    table = blanked(cohort(), "size").assign(site=["Tiny"] * 3 + ["A", "B"] * 198 + ["A"])
    shared = shareable(with_draws(death("size", cluster="site"), table, draws=4).fitted)
    assert "Tiny" not in str(shared.resolved.to_dict())


def test_subjects_who_share_a_row_are_imputed_apart():
    table = blanked(cohort(60), "flag").assign(n=3)
    made = prepare(death("arm + flag", weights="n"), table)
    blanks = made.subjects.covariates.blanks
    assert made.subjects.count.sum() == 180
    assert made.subjects.count[blanks.size > 1].tolist() == [1] * 3 * table["flag"].isna().sum()


def in_two_rows(table):
    first = table.assign(id=range(len(table)), start=0.0)
    second = first.assign(start=first["time"] / 2, arm=1 - first["arm"])
    return pd.concat([first.assign(time=second["start"], event=0), second], ignore_index=True)


def test_a_subject_with_several_rows_has_one_imputed_value():
    rows = in_two_rows(blanked(cohort(80), "flag"))
    model = death("arm * flag", subject="id", start="start")
    x = prepare(model, rows).subjects.spread().covariates
    assert len(x) == 80 + rows["flag"][:80].isna().sum()
    assert x.changes.columns[0].tolist() == [0, 2]
    rows.loc[rows["flag"].last_valid_index(), "flag"] = np.nan
    with pytest.raises(bs.DataError, match="only some of a subject's rows"):
        prepare(model, rows)


@pytest.mark.parametrize("name", ["pbc", "lung"])
def test_real_blanks_against_smcfcs(shared, name):
    table = pd.read_csv(shared / "data" / f"{name}_missing.csv")
    case = json.loads((shared / "reference" / "further.json").read_text())["cases"][f"a_{name}"]
    model = death(" + ".join(case["missing"]), baseline="piecewise")

    def fitted(rows, method):
        """Return the gaps from a method's estimates and the posterior SDs, in its SEs."""
        estimate, se = (np.array([*case[method][key].values()]) for key in ("estimate", "se"))
        beta = bs.fit(model, rows, seed=1, draws=2000, progress=False).idata.posterior["beta_death"]
        return (beta.mean(("chain", "draw")) - estimate) / se, beta.std(("chain", "draw")) / se

    gaps, sds = fitted(table, "smcfcs")
    # Without any blank, the smooth baseline moves two of pbc's effects a third of an SE from Cox's.
    assert (abs(gaps - fitted(table.dropna(), "complete_cases")[0]) < 0.35).all()
    np.testing.assert_allclose(sds, 1, atol=0.15)


def test_a_level_that_follows_the_outcome_is_a_doubt():
    table = cohort()
    leaked = table.assign(stage=table["stage"].where(table["event"] == 1))
    assert "after the start" in bs.audit(death("stage", "level"), leaked).doubts[0]
    assert not bs.audit(death("stage", "level"), blanked(table, "stage")).doubts


def test_a_history_of_two_events_weighs_the_candidates():
    table = trial().assign(age=lambda rows: 1.0 * (rows["age"] > 0.3))
    fit = with_draws(joint_model(missing="impute", cluster=None), table, draws=3)
    share = table.query("arm == 1")["age"].mean()
    rows = pd.DataFrame({"arm": 1, "age": [np.nan, 0, 1], "relapse_time": 0.4, "relapse": 1})
    blank, *known = fit.risk(rows, 1, 1).draws.transpose("row", ...).to_numpy()
    # The density of a relapse at 0.4, with death after 1.
    edges = fit.joint_survival(rows[1:], [0.4 - 1e-5, 0.4 + 1e-5], 1).draws
    density = -edges.diff("first_time").squeeze().transpose("row", ...).to_numpy()
    weights = np.array([[1 - share], [share]]) * density
    np.testing.assert_allclose(blank, np.average(known, axis=0, weights=weights), rtol=5e-3)


def test_the_report_shows_the_blanks_and_the_assumption(imputed, tmp_path):
    imputed.report(tmp_path / "report.html", checks=False)
    page = " ".join((tmp_path / "report.html").read_text().split())
    assert f"{imputed.data.isna().any(axis=1).sum()} subjects had a blank" in page
    assert "assumes that they are missing at random" in page
    for name in ("flag", "size", "stage"):
        assert f"{name}: missing" in page


def test_a_built_model_refuses_blanks():
    with pytest.raises(bs.ModelError, match="cannot impute"):
        bs.build(death("size"), blanked(cohort(), "size"))


def kinds():
    single = blanked(cohort(300), "size", "stage")
    both = blanked(trial(), "age", event="death")
    ends = joint_model().endpoints

    def changed(**options):
        return bs.Model(death("arm + size").endpoints[0].replace(**options), missing="impute")

    return {
        "spline": (death("arm * ns(size, df=2) + stage"), single),
        "strata": (changed(strata="stage"), single),
        "drift": (changed(formula="arm + tve(size)", baseline="piecewise"), single),
        "cure": (changed(cure="size", baseline="weibull"), single),
        "accelerated": (changed(baseline="lognormal"), single),
        "changing": (death("arm * size", subject="id", start="start"), in_two_rows(single)),
        "joint": (joint_model(missing="impute"), both),
        "varying": (joint_model(formula="arm + age + (age | centre)", missing="impute"), both),
        "illness-death": (bs.IllnessDeath(*ends, cluster="centre", missing="impute"), both),
    }


@pytest.mark.long
@pytest.mark.parametrize("kind", kinds())
def test_every_kind_of_model_imputes(kind):
    model, table = kinds()[kind]
    fit = bs.fit(model, table, seed=1, progress=False)
    assert fit.diagnostics().imputations
    assert np.isfinite(fit.loo(progress=False).elpd)
    assert fit.check(replicates=200, progress=False).table["p_family"].min() > 0.004
    ratio = fit.hazard_ratio("arm", [0, 1], population=table[:40], draws=20).table
    assert ratio["lower"].lt(ratio["upper"]).all()

    # A blank row's risk lies between those of the mildest and the worst value.
    name = "size" if "size" in table else "age"
    row = table.drop(columns=["id", "start"], errors="ignore").dropna()[:1]
    values = [np.nan, *np.linspace(table[name].min(), table[name].max(), 9)]
    rows = pd.concat([row.assign(**{name: value}) for value in values], ignore_index=True)
    blank, *others = 1 - fit.survival(rows, 1, draws=50).table["mean"]
    assert min(others) < blank < max(others)
