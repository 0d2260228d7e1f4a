"""Several stratification factors, and effects that differ between strata."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.core.problems import Problems
from bayes_surv.core.strata import crossed, levels_in
from bayes_surv.data.new_rows import read_covariates
from bayes_surv.data.prepare import prepare
from bayes_surv.report.privacy import Privacy
from tests.support import cox, with_draws

COLON = bs.datasets.colon().assign(nodes=lambda t: np.where(t["node4"], "many", "few"))


def death(formula, strata, **options):
    endpoint = bs.Endpoint("death", "death_days", "death", formula=formula, strata=strata)
    return bs.Model(endpoint, **options)


def test_each_combination_is_a_stratum_in_the_fit_in_new_rows_and_in_the_file(tmp_path):
    model = death("rx", ["nodes", "obstruct"])
    fit = with_draws(model, COLON, 4)
    assert fit.fitted.resolved.strata[0] == tuple(
        f"nodes={nodes}, obstruct={flag}" for nodes in ("few", "many") for flag in (0, 1)
    )
    by_hand = 2 * COLON["node4"] + COLON["obstruct"]
    assert fit.fitted.data.subjects.covariates.stratum[0].tolist() == by_hand.tolist()
    fit.save(tmp_path / "fit.nc")
    loaded = bs.load(tmp_path / "fit.nc")
    assert loaded.model.endpoints[0].strata == ("nodes", "obstruct")
    row = pd.DataFrame({"rx": ["Obs"], "nodes": " MANY", "obstruct": 0.0})
    assert read_covariates(loaded.fitted.resolved, row).stratum.tolist() == [[2]]
    assert death("rx", ["nodes"]) == death("rx", "nodes")


def test_a_blank_or_an_unseen_combination_is_refused():
    model = death("rx", ["nodes", "obstruct"])
    with pytest.raises(bs.DataError, match=r"'nodes and obstruct'.*missing"):
        prepare(model, COLON.assign(nodes=COLON["nodes"].mask(COLON.index == 3)))
    resolved = prepare(model, COLON.query("node4 + obstruct < 2")).resolved
    with pytest.raises(bs.DataError, match="does not know"):
        read_covariates(resolved, COLON)
    with pytest.raises(bs.ModelError, match="name of a column"):
        death("rx", [])


def test_strata_that_include_the_cluster_take_the_frailtys_place():
    assert death("rx", ["sex", "site"], cluster="Site").frail == ()


def test_a_small_combination_of_large_levels_is_not_described():
    table = COLON.drop(COLON.query("node4 + obstruct == 2").index[3:])
    privacy = Privacy(with_draws(death("rx", ["nodes", "obstruct"]), table).fitted)
    assert privacy.may_describe(pd.DataFrame({"nodes": ["many", "few"], "obstruct": [0, 1]}))
    assert not privacy.may_describe(pd.DataFrame({"nodes": ["many"], "obstruct": [1]}))


@pytest.mark.parametrize("factor", ["nodes", "node4"])
@pytest.mark.parametrize("spelling", ["rx * F", "F * rx", "rx + rx:F", "F / rx", "rx + rx:C(F)"])
def test_treatment_by_a_stratification_factor_however_it_is_spelt(spelling, factor):
    formula = spelling.replace("F", factor)
    if formula == "node4 / rx":  # A number has no levels to nest in.
        formula = "C(node4) / rx"
    made = prepare(death(formula, [factor, "sex"]), COLON)
    design = made.subjects.covariates.design[0]
    assert design.shape[1] == 4
    # With the strata, the columns span the cells of treatment by nodes, and nothing else.
    cells = pd.get_dummies(COLON["rx"].astype(str) + COLON["nodes"]).to_numpy(float)
    spanned = np.column_stack([design, np.ones(len(design)), COLON["node4"]])
    assert np.linalg.matrix_rank(spanned) == np.linalg.matrix_rank(np.hstack([spanned, cells])) == 6
    restored = type(made.resolved).from_dict(made.resolved.to_dict())
    np.testing.assert_allclose(read_covariates(restored, COLON[:1]).design[0], design[:1])


def test_the_effect_in_each_stratum_is_that_of_its_own_cox_model():
    table = COLON[COLON["rx"] != "Lev"]
    fit = bs.fit(death("rx * nodes", "nodes"), table, seed=1, method="laplace", progress=False)
    ratios = fit.hazard_ratio("rx", ["Obs", "Lev+5FU"], by="nodes").table.set_index("nodes")
    for nodes, rows in table.groupby("nodes"):
        (beta,), (se,) = cox(rows["death_days"], rows["death"], rows[["rx"]] == "Lev+5FU")
        assert abs(np.log(ratios.loc[nodes, "median"]) - beta) < 0.25 * se


def test_the_log_rank_test_takes_several_factors():
    outcome = ("death_days", "death", "rx")
    by_hand = bs.logrank(*outcome, data=COLON, strata=2 * COLON["node4"] + COLON["obstruct"])
    names = ["nodes", "obstruct"]
    arrays = [COLON[name].to_numpy() for name in names]
    for strata in (names, COLON[names], [COLON[name] for name in names], arrays):
        test = bs.logrank(*outcome, data=COLON, strata=strata)
        assert (test.strata, test.statistic) == (4, pytest.approx(by_hand.statistic))
    for labels in (list(COLON["nodes"]), ["nodes"]):
        assert bs.logrank(*outcome, data=COLON, strata=labels).strata == 2


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.sampled_from(["x", "x, y", "y", "b=1"])] * 2), min_size=1))
def test_rows_share_a_stratum_only_if_they_share_every_level(pairs):
    table = pd.DataFrame(pairs, columns=["a", "b"])
    strata = crossed(["a", "b"], [table["a"], table["b"]], Problems(table.index))
    assert levels_in(["a", "b"], strata) == table.to_dict("list")


def test_one_formula_under_different_strata_reads_new_rows_as_the_fitted_ones():
    """The strata absorb a main effect in one hazard, which the other keeps."""
    first = bs.Endpoint(
        "relapse", "recurrence_days", "recurrence", formula="rx * node4", strata="node4"
    )
    model = bs.Model(first, death("rx * node4", None).last, dependence="1")
    fitted = prepare(model, COLON)
    again = prepare(model, COLON, fitted.resolved).subjects.covariates.design
    assert [design.shape[1] for design in again] == [4, 5]
    assert all(map(np.allclose, again, fitted.subjects.covariates.design))
