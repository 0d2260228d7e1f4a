import json
import pickle

import numpy as np
import pytest

import bayes_surv as bs
from tests.support import model

A, B = bs.Endpoint("a", "s", "c", formula="x"), bs.Endpoint("b", "t", "d")


def test_a_model_is_an_immutable_value():
    priors = {"eta": bs.Prior("Exponential", lam=2), "beta_death": bs.Horseshoe()}
    spec = model(bs.Piecewise(cuts=[1, 2]), copula="gumbel", alpha=1, priors=priors)
    priors.clear()
    assert (
        bs.Model.from_dict(json.loads(json.dumps(spec.to_dict())))
        == spec
        == pickle.loads(pickle.dumps(spec))
    )
    assert hash(spec) == hash(spec.replace())
    assert len(spec.priors) == 2
    with pytest.raises(AttributeError):
        spec.alpha = 0


def test_printing_shows_the_equations_and_priors():
    text = str(model(priors={"eta": bs.Prior("Exponential", lam=2)}))
    for line in (
        "h2(t) = u^alpha * r2(t) * exp(beta * (arm + age))",
        "eta ~ Exponential(lam=2)",
        "tau ~ Uniform(lower=0, upper=1)",
    ):
        assert line in text


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bs.Model(), "one or two"),
        (lambda: bs.Model(A, A), "names must differ"),
        (lambda: bs.Endpoint("dependence", "t", "d"), "reserved"),
        (lambda: bs.Endpoint("a/b", "t", "d"), "must not hold"),
        (lambda: bs.Model(A, B, copula="claiton"), "Did you mean 'clayton'"),
        (lambda: bs.Model(A, B, tau=-0.2), "frank"),
        (lambda: bs.Model(A, B, tau=1), "below 1"),
        (lambda: bs.Model(A, B).replace(theta=2), r"tau = theta / \(theta \+ 2\)"),
        (lambda: bs.Model(A, B).replace(clustre="c"), "Did you mean 'cluster'"),
        (lambda: bs.Model(A, B).replace(formula="x"), "option of each endpoint"),
        (lambda: A.replace(stratum="g"), "Did you mean 'strata'"),
        (lambda: bs.Model(A, B, tau=0, dependence="x"), "dependence formula"),
        (lambda: bs.Model(A, B, copula="independence", tau=0.5), "fixed tau"),
        (lambda: bs.Model(A, B, layout="competing"), "cannot identify"),
        (lambda: bs.Model(A, B, entry="e"), "state who could enter"),
        (lambda: bs.Model(A, B.replace(composite=True)), "Only the first"),
        (lambda: bs.Model(A, B, priors={"eta": bs.Prior("HalfNormal")}), "no free parameter 'eta'"),
        (lambda: bs.Model(A, B, priors={"beta_A": bs.Prior("Normal")}), "Did you mean 'beta_a'"),
        (lambda: bs.Model(A, B, priors={"tau": bs.Horseshoe()}), "for coefficients"),
        (lambda: bs.Model(A, B, priors={"tau": 0.5}), "A prior is"),
    ],
)
def test_bad_models_are_refused_with_the_reason(make, message):
    with pytest.raises(bs.ModelError, match=message):
        make()


def test_only_competing_risks_and_a_tau_of_zero_imply_constant_dependence():
    assert bs.Model(A, B).varying_dependence
    assert bs.Model(A, B, tau=0.3).varying_dependence
    assert not bs.Model(A, B, tau=0).varying_dependence
    prior = {"tau": bs.Prior("Beta", alpha=5, beta=5)}
    assert not bs.Model(A, B, layout="competing", priors=prior).varying_dependence


def test_options_that_take_one_value_or_several():
    assert bs.Model(A, B).replace(endpoints=B) == bs.Model(B)
    spec = bs.Model(B.replace(event_value=np.array([1, 2])))
    assert spec.endpoints[0].event_value == (1, 2)
    assert bs.Model.from_dict(json.loads(json.dumps(spec.to_dict()))) == spec
    for wrong in ([], [[1]], [1, None], {1: 2}):
        with pytest.raises(bs.ModelError, match="event_value"):
            B.replace(event_value=wrong)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bs.Model(A, B, theta=2), "A model has no option 'theta'. Give `tau`"),
        (lambda: bs.Model(A, clustre="c"), "Did you mean 'cluster'"),
        (lambda: bs.Endpoint("a", "t", "d", stratum="g"), "Did you mean 'strata'"),
        (lambda: bs.Piecewise(piece=3), "Piecewise has no option 'piece'. Did you mean 'pieces'"),
        (lambda: bs.Endpoint.from_dict({"name": "a", "time": "t"}), "`event` is required"),
        (lambda: bs.Model.from_dict({}), "needs the option 'endpoints'"),
        (lambda: A.replace(composite="yes"), r"^composite must be True or False, not 'yes'\.$"),
        (lambda: A.replace(strata=3), r"^strata must be the name of a column, not 3\.$"),
        (lambda: bs.Model(A, time_unit=7), r"^time_unit must be text, not 7\.$"),
        (lambda: bs.Weibull(True), r"^pivot must be a number above 0, not True\.$"),
    ],
)
def test_a_bad_option_is_named(make, message):
    with pytest.raises(bs.ModelError, match=message):
        make()


def test_numpy_scalars_become_plain_numbers():
    first = A.replace(baseline=bs.Piecewise(np.int64(3)), event_value=np.int8(2))
    stored = json.loads(json.dumps(bs.Model(first, B, tau=np.float32(0.5)).to_dict()))
    assert stored["tau"] == 0.5
    assert stored["endpoints"][0]["baseline"] == {"kind": "piecewise", "pieces": 3}
    assert stored["endpoints"][0]["event_value"] == 2
