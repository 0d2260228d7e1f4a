"""Turn a formula's factors into the columns of a design matrix."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula as Materialisable
from formulaic.parser.types import Factor, Term

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import fold
from bayes_surv.core.limits import check_design
from bayes_surv.data.factors import FactorReader, Values
from bayes_surv.spec.expression import columns_of
from bayes_surv.spec.formula import Formula

# Keeps a column called "1" or "Intercept" apart from formulaic's own.
_MARK = "\0"


def read_factors(
    formula: Formula, reader: FactorReader, rows: int
) -> tuple[dict[str, Values], Bools]:
    """Return each factor's values, and the mask of rows in which all are valid."""
    values = {}
    valid = np.ones(rows, bool)
    cells = 0
    for label, expression in formula.factors.items():
        values[label] = reader.read(label, expression)
        valid &= ~pd.isna(values[label]).reshape(rows, -1).any(axis=1)
        cells += _width(values[label])
        check_design(rows, cells, max(values, key=lambda name: _width(values[name])))
    return values, valid


def _width(values: Values, spanned: bool = True) -> int:
    if isinstance(values, pd.Categorical):
        return len(values.categories) - spanned
    return 1 if values.ndim == 1 else values.shape[1]


def absorbed_factors(
    formula: Formula, values: dict[str, Values], valid: Bools, strata_columns: Sequence[str]
) -> dict[str, bool]:
    """Return the strata's factors that interact with others, and whether each is 0 or 1."""
    of_strata = {
        label
        for label, factor in formula.factors.items()
        if set(map(fold, columns_of(factor))) <= set(map(fold, strata_columns))
    }
    return {
        label: not isinstance(values[label], pd.Categorical)
        and bool(np.isin(values[label][valid], (0, 1)).all())
        for term in formula.terms
        for label in term
        if label in of_strata and not of_strata.issuperset(term)
    }


def materialise(
    formula: Formula, values: dict[str, Values], valid: Bools, absorbed: Collection[str]
) -> tuple[tuple[str, ...], Floats, list[list[int]]]:
    """Return the labels, the matrix and each term's columns. formulaic only looks values up.

    The intercept and the terms of the `absorbed` factors are built first and then left out, so that
    the others are coded as contrasts with them.
    """
    if not formula.terms:
        return (), np.empty((len(valid), 0)), []
    present = {frozenset(term) for term in ((), *formula.terms)}
    widths = {
        ":".join(term): math.prod(
            _width(values[label], frozenset(term) - {label} in present) for label in term
        )
        for term in formula.terms
    }
    check_design(len(valid), sum(widths.values()), max(widths, key=widths.__getitem__))
    context: dict[str, Any] = {}
    for label, factor in values.items():
        if isinstance(factor, pd.Categorical):
            context[_MARK + label] = pd.Series(factor)
        else:
            context[_MARK + label] = factor if factor.ndim == 1 else dict(enumerate(factor.T, 1))
    of_strata = ([label for label in term if label in absorbed] for term in formula.terms)
    dropped = [Term([Factor("1", eval_method="literal")]), *map(_term, filter(None, of_strata))]
    terms = list(dict.fromkeys([*dropped, *map(_term, formula.terms)]))
    with np.errstate(all="ignore"):
        built = Materialisable(terms, _ordering="none").get_model_matrix(
            pd.DataFrame(index=range(len(valid))),
            context=context,
            output="numpy",
            na_action="ignore",
        )
    blocks = built.model_spec.term_indices
    first = sum(len(blocks[term]) for term in set(dropped))
    matrix = np.array(built.__wrapped__[:, first:], np.float64, order="C")
    matrix[~valid] = np.nan
    labels = tuple(name.replace(_MARK, "") for name in built.model_spec.column_names[first:])
    columns = [[j - first for j in blocks[_term(term)] if j >= first] for term in formula.terms]
    return labels, matrix, columns


def _term(labels: Iterable[str]) -> Term:
    return Term([Factor(_MARK + label, eval_method="lookup") for label in labels])
