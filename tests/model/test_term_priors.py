"""A prior for one term by its name, and a mixture prior."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.posterior import Posterior
from bayes_surv.inference.starts import nuts_starts, typical_start
from bayes_surv.model.prior_draws import draw_prior
from bayes_surv.spec.changes import with_options

TIGHT = bs.Prior("Normal", mu=2, sigma=0.01)
ROBUST = bs.Prior("NormalMixture", w=[0.8, 0.2], mu=[-0.4, 0], sigma=[0.1, 1])
COLON = bs.datasets.colon()


def death(formula, **priors):
    endpoint = bs.Endpoint("death", "death_days", "death", formula=formula, baseline="exponential")
    return bs.Model(endpoint, **priors)


def prior_draws(formula, priors, name="beta_death"):
    resolved, rng = prepare(death(formula, priors=priors), COLON).resolved, np.random.default_rng(0)
    draws = [draw_prior(resolved, rng)[name] for _ in range(150)]
    return pd.DataFrame(draws, columns=resolved.labels[resolved.parameters[name].axes[0]])


@pytest.mark.parametrize(
    ("formula", "term", "stated"),
    [
        ("rx + age", "rx[T.Lev]", ["rx[T.Lev]"]),
        ("rx + age", "rx", ["rx[T.Lev]", "rx[T.Lev+5FU]"]),
        ("node4 * age", "node4", ["node4"]),
        ("node4 * age", "node4:age", ["node4:age"]),
    ],
)
def test_only_the_named_terms_take_the_prior_as_the_results_show_them(formula, term, stated):
    draws = prior_draws(formula, {f"beta_death[{term}]": TIGHT})
    assert draws.columns[(abs(draws - 2) < 0.05).all()].tolist() == stated


def test_the_other_terms_keep_their_default_or_take_the_whole_prior():
    draws = prior_draws("node4 + age", {"beta_death[node4]": TIGHT})
    assert draws["age"].std() == pytest.approx(1 / COLON["age"].std(), rel=0.2)
    whole = bs.Prior("Uniform", lower=5, upper=6)
    draws = prior_draws("node4 + age", {"beta_death[node4]": TIGHT, "beta_death": whole})
    assert draws["age"].between(5, 6).all()
    shrunk = {"beta_death[node4]": TIGHT, "beta_death": bs.Horseshoe()}
    assert prior_draws("node4 + age + sex", shrunk)["node4"].min() > 1.9


def test_a_groups_sd_takes_a_prior_by_its_name():
    draws = prior_draws("(1 | extent/sex)", {"group_sd_death[extent]": TIGHT}, "group_sd_death")
    assert draws["extent"].min() > 1.9 > draws["extent:sex"].median()


def test_a_terms_prior_is_printed_saved_and_kept_by_a_changed_model():
    model = death("node4", priors={"beta_death[node4]": ROBUST})
    assert "beta_death[node4] ~ NormalMixture(w=[0.8, 0.2]" in str(model)
    assert bs.Model.from_dict(model.to_dict()) == model
    assert with_options(model, cluster="extent").priors == model.priors


def test_mistakes_are_named():
    with pytest.raises(bs.ModelError, match=r"no term 'nod4'.*node4"):
        bs.fit(death("node4", priors={"beta_death[nod4]": TIGHT}), COLON)
    with pytest.raises(bs.ModelError, match="as a whole"):
        death("node4", priors={"hazard_death[1]": TIGHT})
    with pytest.raises(bs.ModelError, match="add up to 1"):
        bs.Prior("NormalMixture", w=[0.8, 0.3], mu=0, sigma=[0.1, 1])
    with pytest.raises(bs.ModelError, match="different lengths"):
        bs.Prior("NormalMixture", w=[0.8, 0.2], mu=0, sigma=[0.1, 1, 2]).support()
    with pytest.raises(bs.ModelError, match="no distribution"):
        bs.Prior("NormalMixture", w=[0.8, 0.2], mu=0, sigma=[0.1, -1]).support()
    for w, mu in ([1], [0, 1]), ([0.5, 0.5], 0):
        with pytest.raises(bs.ModelError, match="several components"):
            bs.Prior("NormalMixture", w=w, mu=mu, sigma=1)
    with pytest.raises(bs.ModelError, match="cannot truncate"):
        bs.build(death("(1 | extent)", priors={"group_sd_death": ROBUST}), COLON)


def test_a_mixture_draws_from_its_components():
    draws = ROBUST.sample(np.random.default_rng(0), (2000,), (-np.inf, np.inf))
    share = 0.8 * stats.norm.cdf(-0.3, -0.4, 0.1) + 0.2 * stats.norm.cdf(-0.3)
    assert np.mean(draws < -0.3) == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize("term", ["treated", "node4"])
def test_a_mixture_borrows_where_the_data_agree_and_lets_go_where_they_do_not(term):
    table = COLON.assign(treated=(COLON["rx"] == "Lev+5FU").astype(int))
    fit = bs.fit(death(term, priors={f"beta_death[{term}]": ROBUST}), table, seed=1, progress=False)
    # Under a nearly flat prior for the rate, it integrates out of an exponential likelihood.
    events, exposure = table.groupby(term)[["death", "death_days"]].sum().to_numpy().T
    beta = np.linspace(-2, 2, 4001)
    logs = events[1] * beta - events.sum() * np.log(exposure[0] + exposure[1] * np.exp(beta))
    prior = 0.8 * stats.norm.pdf(beta, -0.4, 0.1) + 0.2 * stats.norm.pdf(beta)
    mass = prior * np.exp(logs - logs.max())
    mean = np.average(beta, weights=mass)
    found = fit.summary().iloc[0]
    assert found["mean"] == pytest.approx(mean, abs=0.01)
    assert found["sd"] == pytest.approx(
        np.average((beta - mean) ** 2, weights=mass) ** 0.5, rel=0.1
    )


@pytest.mark.parametrize(
    ("earlier", "modes"), [(0.0, [0.0]), (0.23, [0.0, 0.23]), (0.31, [0.0]), (-0.23, [-0.23, 0.0])]
)
def test_chains_start_at_each_mode_that_a_mixture_gives_a_fair_share(earlier, modes):
    # The estimate is 0 with an SE of 0.071. By quadrature the narrow component then has 99%, 36%,
    # 0.8% and 36% of the posterior, though at 0.31 its mode is a quarter as high as the other.
    table = pd.DataFrame({"arm": np.arange(800) % 2, "death_days": 1.0, "death": 1})
    table["death_days"] += np.arange(800) // 2 / 400
    prior = bs.Prior("NormalMixture", w=[0.8, 0.2], mu=[earlier, 0], sigma=[0.002, 2])
    made = prepare(death("arm", priors={"beta_death[arm]": prior}), table)
    posterior = Posterior.of(made.resolved, made.subjects, "auto")
    starts = Coordinates(made.resolved, posterior.counts, nuts_starts(posterior))
    assert np.sort(starts.values["beta_death"].ravel()) == pytest.approx(modes, abs=0.005)
    with posterior.density() as density:
        alone = typical_start(posterior, density, np.random.default_rng(0))
    assert (alone is None) == (len(modes) > 1)
