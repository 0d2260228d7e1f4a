import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from tests.support import with_draws

NEW = pd.DataFrame({"pfs": [9.0, 0.2, 0.1], "pfs_event": [0, 1, 0]})


def composite(name="PFS", formula="1", baseline="exponential", **options):
    shared = {"formula": formula, "baseline": baseline}
    first = bs.Endpoint(name, "pfs", "pfs_event", composite=True, **shared)
    return bs.Model(first, bs.Endpoint("OS", "os", "died", **shared), **options)


@pytest.fixture(scope="module")
def table():
    progression, death = np.random.default_rng(0).exponential([[1 / 2], [1]], (2, 4000))
    earlier = np.minimum(progression, death)
    return pd.DataFrame(
        {"pfs": earlier.clip(max=2), "pfs_event": earlier < 2, "os": death.clip(max=2)}
    ).assign(died=death < 2, arm=np.arange(4000) % 2)


@pytest.fixture(scope="module")
def fit(table):
    return with_draws(composite(copula="independence"), table, hazard_PFS=2, hazard_OS=1)


def means(prediction):
    return pytest.approx(prediction.table["mean"].tolist(), abs=1e-5)


def test_the_composites_name_means_either_event(fit, table):
    times = [0.1, 0.4, 1.0]
    observed = bs.kaplan_meier(table["pfs"], table["pfs_event"]).at(times)["survival"]
    curve = fit.survival(None, times, "PFS")
    np.testing.assert_allclose(curve.table["mean"], observed, atol=0.02)
    assert curve.label == "Survival for PFS (progression or OS)"
    assert curve.table.equals(fit.survival(None, times, "event-free").table)
    for name, rate in {"PFS": 3, "progression": 2, "OS": 1}.items():
        assert means(fit.survival(None, 1, name)) == [np.exp(-rate)]
        assert means(fit.hazard(None, 1, name)) == [rate]
        assert means(fit.quantile(None, 0.5, name)) == [np.log(2) / rate]
        assert means(fit.restricted_mean(None, 1, name)) == [-np.expm1(-rate) / rate]
        assert means(fit.cumulative_incidence(None, 1, name)) == [-np.expm1(-3) * rate / 3]


def test_progression_alone_never_bears_the_composites_name(fit):
    risk = fit.risk(NEW, 0.5, 1)
    for result in (
        fit.survival(None, 1, "progression"),
        fit.cumulative_incidence(None, 1),
        fit.joint_survival(None, 1, 1),
        fit.occupancy(None, 1),
        risk,
    ):
        assert "progression" in repr(result) and "PFS" not in repr(result)
    assert risk.plot().get_legend_handles_labels()[1][0] == "Without progression by 0.5"


def test_the_composite_has_its_own_expected_count(fit):
    counts = fit.expected_events(NEW, [1, 2], landmark=0.5)
    assert counts.table["endpoint"].tolist() == ["progression", "OS", "PFS"] * 2
    # One row is free at the landmark, one has progressed, and one was last seen 0.4 before it.
    first = (1 + np.exp(-2 * 0.4)) * -np.expm1(-3)
    dead = 3 * -np.expm1(-1)
    later = [first * 2 / 3 * np.exp(-3), dead * np.exp(-1), first * np.exp(-3)]
    assert means(counts) == [first * 2 / 3, dead, first, *later]


@pytest.mark.parametrize(
    "keys", [("event-free", "progression"), ("PFS", "progression"), ("event-free", "PFS")]
)
def test_the_composites_name_values_the_state_that_is_left(fit, keys):
    value = fit.lifetime_value(None, 1, dict(zip(keys, (10, 4), strict=True)))
    assert means(value) == [6 * -np.expm1(-3) / 3 + 4 * -np.expm1(-1)]
    assert "10 (event-free) and 4 (progression)" in repr(value)
    with pytest.raises(bs.ModelError, match="each of"):
        fit.lifetime_value(None, 1, {"PFS": 1})
    with pytest.raises(bs.ModelError, match="Leave that one out"):
        fit.lifetime_value(None, 1, {"PFS": 1, "event-free": 1, "progression": 1})


def test_a_contrast_follows_the_names(table):
    spec = composite("progression", "arm", copula="independence")
    values = {"hazard_progression": 2, "hazard_OS": 1, "beta_progression": 1, "beta_OS": 0}
    fit = with_draws(spec, table, **values)
    rate = 2 * np.exp([-0.5, 0.5])
    either = fit.contrast("arm", [0, 1], 1, quantity="risk", endpoint="progression")
    assert means(either) == np.diff(-np.expm1(-rate - 1)).tolist()
    alone = fit.contrast("arm", [0, 1], 1, quantity="risk", endpoint="progression alone")
    assert means(alone) == np.diff(-np.expm1(-rate - 1) * rate / (rate + 1)).tolist()
    assert alone.label.startswith("Cumulative incidence of progression alone")


def test_the_composites_curve_follows_the_ovarian_trials(shared):
    table = pd.read_csv(shared / "data" / "ovarian_trials.csv").query("timeS <= timeT")
    table = table.rename(
        columns={"timeS": "pfs", "statusS": "pfs_event", "timeT": "os", "statusT": "died"}
    )
    fit = bs.fit(composite(baseline="piecewise"), table, seed=1, progress=False)
    times = [0.05, 0.1, 0.2, 0.4, 0.8]
    observed = bs.kaplan_meier(table["pfs"], table["pfs_event"]).at(times)["survival"]
    predicted = fit.survival(None, times, "PFS").table["mean"]
    np.testing.assert_allclose(predicted, observed, atol=0.03)
