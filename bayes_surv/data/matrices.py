"""Turn a formula's factors into the columns of a design matrix."""

import math
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula as Materialisable
from formulaic.parser.types import Factor, Term

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.limits import check_design
from bayes_surv.data.factors import FactorReader, Values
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


def materialise(
    formula: Formula, values: dict[str, Values], valid: Bools
) -> tuple[tuple[str, ...], Floats, list[list[int]]]:
    """Return the labels, the matrix and each term's columns. formulaic only looks values up."""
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
    terms = [Term([Factor("1", eval_method="literal")])]
    terms += [
        Term([Factor(_MARK + label, eval_method="lookup") for label in term])
        for term in formula.terms
    ]
    with np.errstate(all="ignore"):
        built = Materialisable(terms, _ordering="none").get_model_matrix(
            pd.DataFrame(index=range(len(valid))),
            context=context,
            output="numpy",
            na_action="ignore",
        )
    matrix = np.array(built.__wrapped__[:, 1:], np.float64, order="C")
    matrix[~valid] = np.nan
    labels = tuple(name.replace(_MARK, "") for name in built.model_spec.column_names[1:])
    columns = [[j - 1 for j in block] for block in built.model_spec.term_indices.values()]
    return labels, matrix, columns[1:]
