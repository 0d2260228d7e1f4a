"""Blank covariates: which columns may have them, and tables in which they are filled in."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Ints
from bayes_surv.core.columns import column, find_columns, fold, is_among, optional_column
from bayes_surv.core.errors import DataError
from bayes_surv.core.histories import Histories
from bayes_surv.core.labels import read_labels
from bayes_surv.core.limits import MAX_IMPUTED_LEVELS, SMALLEST_GROUP, check_candidates
from bayes_surv.core.numbers import FILL_IN
from bayes_surv.core.problems import Problems
from bayes_surv.data.counts import read_counts, stand_ins
from bayes_surv.data.covariate_model import BLANK, CovariateModel, Nodes
from bayes_surv.spec.expression import Call, Column
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model

#: The level that `missing="level"` gives a blank.
BLANK_LEVEL = "(missing)"
_AS_GIVEN = "bayes_surv as given: "
_WAYS_OUT = {
    "refuse": 'Or give the model `missing="impute"`, or for a category `missing="level"`.',
    "level": "Only a category that had blanks when fitted has a level for them. For any other "
    'column, give the model `missing="impute"`.',
    "impute": f"Imputation needs some known values, and at most {MAX_IMPUTED_LEVELS} levels.",
}


def fillable_columns(model: Model) -> dict[str, bool]:
    """Return the columns that may have blanks, and whether the model makes categories of each.

    Groups, a renewal and a life table's columns say how the outcome is read, so they may not.
    """
    formulas = [*map(parse_formula, model.formulas)]
    factors = (factor for formula in formulas for factor in formula.factors.values())
    wrapped = [
        call.arguments[0] for call in factors if isinstance(call, Call) and call.function == "C"
    ]
    found = {name: Column(name) in wrapped for formula in formulas for name in formula.columns}
    found |= {name: True for hazard in model.hazards for name in hazard.strata_columns}
    fixed = [*model.group_columns, *(endpoint.renewal for endpoint in model.endpoints)]
    fixed += [name for table in model.backgrounds.values() for name in table.columns]
    return {name: found[name] for name in found if not is_among(name, fixed)}


def name_options(model: Model, problems: Problems) -> None:
    """Say what `missing` can do for the blanks among the `problems`."""
    fillable = set(map(fold, fillable_columns(model)))
    for problem in list(problems):
        if problem.way_out == FILL_IN and fold(problem.column) in fillable:
            way_out = f"{FILL_IN} {_WAYS_OUT[model.missing]}"
            problems.put(replace(problem, way_out=way_out, options=["missing"]))


def learn_nodes(model: Model, subjects: pd.DataFrame) -> CovariateModel | None:
    """Return the values that blanks can take, from one row for each subject."""
    if model.missing == "refuse":
        return None
    counts = read_counts(model, subjects, Problems(subjects.index))
    subjects = subjects.iloc[stand_ins(counts, len(subjects))]
    named = {column(subjects, name).name: flag for name, flag in fillable_columns(model).items()}
    columns = [Nodes.learn(subjects[name], category) for name, category in named.items()]
    if model.missing == "level":
        names = (one.name for one in columns if not one.ordered)
        levels = (Nodes(name, (BLANK_LEVEL,), (1.0,), False) for name in names)
        columns = [one for one in levels if blank_cells(one, subjects).any()]
    else:
        # Groups differ in their covariates. A small one tells little, and its label is private.
        for name in model.group_columns:
            labels = pd.Series(read_labels(column(subjects, name), Problems(subjects.index)))
            large = labels.groupby(labels).transform("size") >= SMALLEST_GROUP
            columns.append(Nodes.learn(labels[large].rename(name), True))
    kept = tuple(one for one in columns if 0 < len(one.values) <= MAX_IMPUTED_LEVELS)
    return CovariateModel(kept, model.group_columns) if kept else None


def as_given(nodes: Nodes, frame: pd.DataFrame) -> pd.Series:
    """Return a column as it was before any comparison set it. An absent one is blank."""
    series = frame.get(_AS_GIVEN + nodes.name, optional_column(frame, nodes.name))
    return pd.Series(np.nan, frame.index) if series is None else series


def remembered(covariates: CovariateModel | None, frame: pd.DataFrame) -> pd.DataFrame:
    """Return rows whose columns can be set, without changing what their blanks could be."""
    columns = covariates.fillable if covariates else ()
    return frame.assign(**{_AS_GIVEN + one.name: as_given(one, frame).array for one in columns})


def blank_cells(nodes: Nodes, frame: pd.DataFrame) -> Bools:
    """Mark the rows that were given with a blank in one column."""
    return pd.isna(nodes.cells(as_given(nodes, frame), Problems(frame.index)))


def incomplete(covariates: CovariateModel, frame: pd.DataFrame) -> Bools:
    """Mark the rows that were given with any blank."""
    marks = (blank_cells(one, frame) for one in covariates.fillable)
    return np.any([np.zeros(len(frame), bool), *marks], axis=0)


def known_nodes(covariates: CovariateModel, frame: pd.DataFrame) -> Ints:
    """Return the (rows, columns) nodes of the rows as they were given."""
    ignored = Problems(frame.index)
    cells = ((one, one.cells(as_given(one, frame), ignored)) for one in covariates.columns)
    return np.column_stack([one.nearest(values) for one, values in cells])


def filled(
    covariates: CovariateModel | None,
    frame: pd.DataFrame,
    problems: Problems,
    nodes: Ints | None = None,
) -> pd.DataFrame:
    """Return a table with its blanks at the (rows, columns) `nodes`, or else at the commonest."""
    frame = frame.copy(deep=False)
    for j, one in enumerate(covariates.fillable if covariates else ()):
        if (blank := blank_cells(one, frame)).any():
            cells = one.cells(column(frame, one.name), problems)
            if isinstance(cells, pd.Categorical):
                cells = cells.add_categories(pd.Index(one.values).difference(cells.categories))
            blank &= pd.isna(cells)
            node = np.argmax(one.shares) if nodes is None else nodes[blank, j]
            cells[blank] = np.array(one.values, object)[node]
            frame.isetitem(find_columns(frame, one.name)[0], cells)
    return frame


def typical_nodes(covariates: CovariateModel, subjects: pd.DataFrame) -> Ints:
    """Return nodes for the blanks that leave each column's distribution as it is.

    Centres, scales and knots are learned from such a table.
    """
    nodes, rng = known_nodes(covariates, subjects), np.random.default_rng(0)
    for one, cells in zip(covariates.columns, nodes.T, strict=True):
        count = (cells == BLANK).sum()
        shares = (rng.permutation(count) + 0.5) / count
        cells[cells == BLANK] = np.searchsorted(np.cumsum(one.shares), shares)
    return nodes


def check_whole(
    model: Model,
    covariates: CovariateModel,
    frame: pd.DataFrame,
    histories: Histories,
    problems: Problems,
) -> None:
    """Record the subjects who have a blank to impute in only some of their rows."""
    for one in covariates.fillable if model.missing == "impute" else ():
        problems.add(
            one.name,
            histories.varies(1.0 * blank_cells(one, frame)),
            "a blank in only some of a subject's rows",
            "An imputed value holds for all time. Carry the last known value forward.",
        )


def with_single_blanks(model: Model, frame: pd.DataFrame) -> pd.DataFrame:
    """Return a table of counts in which each subject with a blank has a row of its own."""
    counts = read_counts(model, frame, ignored := Problems(frame.index))
    if model.missing != "impute" or counts is None or ignored:
        return frame
    covariates = learn_nodes(model, frame)
    copies = np.where(covariates is not None and incomplete(covariates, frame), counts, 1)
    copies = np.maximum(copies, 1).astype(int)
    check_candidates(copies.sum())
    if copies.max() > 1 and model.subject:
        raise DataError(
            "Subjects who share a row with a blank need not share its value. Give each of them its "
            'own rows, or use `missing="level"`.',
            options=["missing"],
        )
    single = frame.assign(**{str(column(frame, model.weights).name): counts / copies})
    return single.iloc[np.repeat(np.arange(len(frame)), copies)]
