"""Which parts of a model a user states as PyMC expressions: parameters, and the rows' offsets."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from bayes_surv.core.arrays import Array
from bayes_surv.core.errors import DataError, ModelError, one_of
from bayes_surv.core.limits import MAX_OFFSETS
from bayes_surv.data.groups import FITTED_ROW, GroupTerm
from bayes_surv.data.new_rows import owners
from bayes_surv.data.prepare import Prepared
from bayes_surv.spec.parameters import OFFSET

#: By posterior name, the functions that make the expressions inside the PyMC model.
type Expressions = dict[str, Callable[[], Array]]


def with_expressions(made: Prepared, parameters: Any, offsets: Any) -> tuple[Prepared, Expressions]:
    """Check the options of `bs.build`, and mark what they state in the resolved model."""
    resolved = made.resolved
    free = [
        name
        for name, record in resolved.parameters.items()
        if record.fixed is None and (record.role != "frailty" or name == "frailty")
    ]
    expressions = _checked("parameters", "free parameter", parameters, free)
    if {"tau", "theta"} <= expressions.keys():
        raise ModelError("Give an expression for tau or for theta, not both.")
    if "frailty" in expressions and "eta" not in resolved.model.priors:
        expressions["frailty"] = frailty = cache(expressions["frailty"])
        expressions.setdefault("eta", lambda: _variance_of(frailty()))
    hazards = [hazard.name for hazard in resolved.model.hazards]
    for name, expression in _checked("offsets", "hazard", offsets, hazards).items():
        made = _with_offsets(made, hazards.index(name))
        expressions[f"{OFFSET}_{name}"] = expression
    return replace(made, resolved=replace(made.resolved, in_pymc=tuple(expressions))), expressions


def _checked(option: str, what: str, given: Any, known: list[str]) -> Expressions:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(map(callable, given.values())):
        raise ModelError(
            f"{option} is a dict from names to functions without arguments. Each is called inside "
            "the PyMC model, and returns an expression."
        )
    return {one_of(what, name, known): function for name, function in given.items()}


def _variance_of(frailty: Array) -> Array:
    """Return the variance of a user's frailties at a mean of 1, unless the user has made an eta."""
    import pymc as pm

    variance = pm.math.var(frailty / pm.math.mean(frailty), ddof=1) + 1e-12
    return pm.modelcontext(None).named_vars.get("eta", variance)


def _with_offsets(made: Prepared, k: int) -> Prepared:
    """Make each subject a group of its own in hazard k, which a column of the table names."""
    resolved, x = made.resolved, made.subjects.covariates
    if len(x) > MAX_OFFSETS:
        raise DataError(
            f"A fit keeps each row's offset in every draw. These are {len(x):,} rows, and the "
            f"limit is {MAX_OFFSETS:,}. Put the covariate in the formula, and use `parameters`."
        )
    rows = np.arange(len(x))
    term = GroupTerm(OFFSET, (FITTED_ROW,), (tuple(map(str, rows)),))
    encodings = tuple(
        replace(encoding, groups=(*encoding.groups, term)) if j == k else encoding
        for j, encoding in enumerate(resolved.encodings)
    )
    codes = np.column_stack([x.groups[k], rows]) if k in x.groups else rows[:, None]
    x = replace(x, encodings=encodings, groups=x.groups | {k: codes})
    owner = owners(resolved, made.table)
    columns = tuple(dict.fromkeys([*resolved.columns, FITTED_ROW]))
    return replace(
        made,
        resolved=replace(resolved, encodings=encodings, columns=columns),
        subjects=replace(made.subjects, covariates=x),
        table=made.table.assign(**{FITTED_ROW: owner}),
    )
