"""Design matrices: learn a formula's encoding from one table, and apply it to any other."""

import copy
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import Formula as Materialisable
from formulaic.parser.types import Factor, Term

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import as_frame
from bayes_surv.core.errors import ModelError
from bayes_surv.core.limits import check_design
from bayes_surv.core.problems import Problems, listing
from bayes_surv.data.factors import FactorReader, Learned, Values
from bayes_surv.data.overlap import Overlap
from bayes_surv.data.rank import redundant_columns
from bayes_surv.spec.formula import Formula, check_meaning, parse_formula

# Keeps a column called "1" or "Intercept" apart from formulaic's own.
_MARK = "\0"
# A spread this small against the values is rounding error.
_CONSTANT = 1e-13
_MANY_LEVELS = 30


@dataclass(frozen=True, eq=False)
class Encoding:
    """How one formula turns a table into a design matrix, frozen.

    Attributes
    ----------
    formula : str
    terms : tuple of str
        The labels of the matrix's columns. There is no intercept: the baseline holds it.
    centre, scale : ndarray
        Each column's mean and standard deviation in the data that were fitted.
    learned : Learned
        Levels, knots and the like.
    overlap : Overlap
    balanced : dict
        For each column with an indicator in it, by label: its SD if the indicator split the rows
        evenly. A rare level's own SD is tiny, which says nothing about the size of its effect.
    """

    formula: str
    terms: tuple[str, ...]
    centre: Floats
    scale: Floats
    learned: Learned
    overlap: Overlap = field(default_factory=Overlap)
    balanced: dict[str, float] = field(default_factory=dict)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the table's columns that the formula reads."""
        return parse_formula(self.formula).columns

    @property
    def knots(self) -> dict[str, list[float]]:
        """Each spline's inner knots, by its label, in the unit of its covariate."""
        last = {label: states[-1] for label, states in self.learned.states.items()}
        return {
            label: np.unique(state["knots"])[1:-1].tolist()
            for label, state in last.items()
            if "knots" in state
        }

    @classmethod
    def learn(
        cls, formula: str, frame: pd.DataFrame, problems: Problems, strata: Ints | None = None
    ) -> tuple[Self, Floats]:
        """Return the encoding of `formula` on `frame`, and its matrix.

        Both may be used only if nothing was added to `problems`. A term must vary within the
        `strata`, if these are given, since each stratum has a baseline of its own.
        """
        parsed, learned = parse_formula(formula), Learned()
        check_meaning(formula)
        values, valid = _read(parsed, FactorReader(frame, problems, learned, True), len(frame))
        if not valid.any() or not _check_levels(learned, len(frame), problems):
            return cls(formula, (), np.empty(0), np.empty(0), learned), np.empty((len(frame), 0))
        terms, matrix, columns = _materialise(parsed, values, valid)
        usable = matrix if valid.all() else matrix[valid]
        with np.errstate(all="ignore"):
            centre, scale = usable.mean(axis=0), usable.std(axis=0)
        groups = None if strata is None else strata[valid]
        _check_columns(terms, usable, centre, scale, groups, problems)
        with np.errstate(all="ignore"):
            matrix -= centre
        blocks = [*zip(parsed.reads, columns, strict=True)]
        overlap = Overlap() if problems else Overlap.learn(terms, matrix, blocks)
        crossed = [j for reads, own in blocks if len(reads) > 1 for j in own]
        if crossed and groups is not None and not problems:
            _check_origins(terms, matrix, overlap, crossed, groups, problems)
        left = overlap.scale(terms, scale)
        spreads = {} if problems else _balanced_spreads(parsed, values, columns, left)
        balanced = {terms[j]: spread for j, spread in spreads.items()}
        return cls(formula, terms, centre, scale, learned, overlap, balanced), matrix

    def matrix(self, table: Any, problems: Problems) -> Floats:
        """Return the (rows, terms) matrix in original units, less `centre`.

        Each row depends on that row of `table` alone, and is NaN if it adds to `problems`.
        """
        frame, parsed = as_frame(table), parse_formula(self.formula)
        damaged = ModelError(f"The stored encoding does not fit its formula {self.formula!r}.")
        try:
            reader = FactorReader(frame, problems, self.learned, False)
            values, valid = _read(parsed, reader, len(frame))
        except (LookupError, TypeError, AttributeError) as error:
            raise damaged from error
        if not valid.any():
            return np.full((len(frame), len(self.terms)), np.nan)
        terms, matrix, _ = _materialise(parsed, values, valid)
        if terms != self.terms:
            raise damaged
        matrix -= self.centre
        return matrix

    def to_dict(self) -> dict[str, Any]:
        """Return the encoding as JSON holds it."""
        return {
            "formula": self.formula,
            "terms": list(self.terms),
            "centre": self.centre.tolist(),
            "scale": self.scale.tolist(),
            "levels": copy.deepcopy(self.learned.levels),
            "states": copy.deepcopy(self.learned.states),
            "overlap": asdict(self.overlap),
            "balanced": dict(self.balanced),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Restore what `to_dict` gave. The formula passes the allow-list again."""
        parse_formula(stored["formula"])
        terms = tuple(map(str, stored["terms"]))
        centre, scale = (
            np.array(stored[k], float).reshape(len(terms)) for k in ("centre", "scale")
        )
        learned = Learned(dict(stored["levels"]), dict(stored["states"]))
        overlap = Overlap(**stored["overlap"])
        balanced = dict(stored["balanced"])
        return cls(stored["formula"], terms, centre, scale, learned, overlap, balanced)


@dataclass(frozen=True, eq=False)
class Selection:
    """Columns picked from the hazards' design matrices, laid side by side.

    Attributes
    ----------
    positions : tuple of int
    terms, centre, scale, overlap, balanced
        As in `Encoding`.
    """

    positions: tuple[int, ...]
    terms: tuple[str, ...]
    centre: Floats
    scale: Floats
    overlap: Overlap
    balanced: dict[str, float]

    @classmethod
    def of(cls, encodings: Sequence[Encoding], positions: Sequence[int]) -> Self:
        """Return the selection of the given `positions`."""
        terms = [term for encoding in encodings for term in encoding.terms]
        overlaps = [encoding.overlap for encoding in encodings for _ in encoding.terms]
        picked = np.array(positions, np.intp)
        return cls(
            tuple(picked.tolist()),
            tuple(terms[position] for position in picked),
            np.concatenate([encoding.centre for encoding in encodings])[picked],
            np.concatenate([encoding.scale for encoding in encodings])[picked],
            Overlap.among({terms[position]: overlaps[position] for position in picked}),
            {term: sd for encoding in encodings for term, sd in encoding.balanced.items()},
        )

    @classmethod
    def union(cls, encodings: Sequence[Encoding], designs: Sequence[Floats]) -> Self:
        """Return every column, less the repeated ones and those that the others determine."""
        terms = [term for encoding in encodings for term in encoding.terms]
        first = {term: position for position, term in reversed(list(enumerate(terms)))}
        named = cls.of(encodings, sorted(first.values()))
        if len(named.terms) == max(len(encoding.terms) for encoding in encodings):
            return named
        redundant = redundant_columns(named.pick(designs) / named.scale)
        return cls.of(encodings, np.delete(named.positions, list(redundant)).tolist())

    def pick(self, designs: Sequence[Floats]) -> Floats:
        """Return the selected columns of the hazards' matrices."""
        return np.hstack(designs).take(np.array(self.positions, np.intp), axis=1)

    def to_dict(self) -> dict[str, Any]:
        """Return what JSON holds. The rest follows from the hazards' encodings."""
        return {"positions": list(self.positions)}


def _read(formula: Formula, reader: FactorReader, rows: int) -> tuple[dict[str, Values], Bools]:
    """Return each factor's values, and the mask of rows in which all are valid."""
    values, valid, cells = {}, np.ones(rows, bool), 0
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


def _materialise(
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
    return (
        labels,
        matrix,
        [[j - 1 for j in own] for own in built.model_spec.term_indices.values()][1:],
    )


def _balanced_spreads(
    formula: Formula, values: dict[str, Values], columns: list[list[int]], left: Floats
) -> dict[int, float]:
    """Return the SD that each column would have if its indicators split the rows evenly.

    An indicator counts as half its contrast. The other factors of a term count as the SD that is
    `left` of their own term, or else as their plain SDs.
    """
    contrasts = {label: _contrast(factor) for label, factor in values.items()}
    least = {
        frozenset(term): left[own].min()
        for term, own in zip(formula.terms, columns, strict=True)
        if own
    }
    spreads: dict[int, float] = {}
    for term, own in zip(formula.terms, columns, strict=True):
        numeric = frozenset(label for label in term if not contrasts[label])
        if len(numeric) == len(term):
            continue
        plain = math.prod(np.asarray(values[label]).std(axis=0).min() for label in numeric)
        halves = math.prod(contrasts[label] / 2 for label in term if contrasts[label])
        spreads |= dict.fromkeys(own, float(halves * least.get(numeric, plain)))
    return spreads


def _contrast(values: Values) -> float:
    """Return the distance between an indicator's two values; 0 for any other factor."""
    if isinstance(values, pd.Categorical):
        return 1.0
    numbers = np.asarray(values)
    low, high = numbers.min(), numbers.max()
    return float(high - low) if ((numbers == low) | (numbers == high)).all() else 0.0


def _check_levels(learned: Learned, rows: int, problems: Problems) -> bool:
    """Record the categorical factors that cannot be fitted, and tell whether all can."""
    usable = True
    for label, levels in learned.levels.items():
        if len(levels) == 1:
            what = f"one value only, {listing(levels)}"
            problems.add_column(
                label, what, "A constant has no effect: take it out of the formula."
            )
        elif len(levels) > max(_MANY_LEVELS, rows / 2):
            problems.add_column(
                label,
                f"{len(levels):,} categories in {rows:,} rows",
                "If it identifies subjects or groups, take it out of the formula or pass it as "
                "`cluster`.",
            )
        else:
            continue
        usable = False
    return usable


def _check_origins(
    terms: tuple[str, ...],
    matrix: Floats,
    overlap: Overlap,
    crossed: list[int],
    strata: Ints,
    problems: Problems,
) -> None:
    """Record the interactions that mostly repeat the strata, as `arm:year` does for strata of arm.

    The priors on the strata's baselines would hold such an effect at zero.
    """
    left = pd.DataFrame(matrix @ overlap.removal(terms)[:, crossed])
    within = (left - left.groupby(strata).transform("mean")).std()
    for j, inside, whole in zip(crossed, within, left.std(), strict=True):
        if inside < whole / 3:
            problems.add_column(
                terms[j],
                "values that mostly repeat the strata",
                "Centre its numeric covariate, as in arm:center(year).",
            )


def _check_columns(
    terms: tuple[str, ...],
    matrix: Floats,
    centre: Floats,
    scale: Floats,
    strata: Ints | None,
    problems: Problems,
) -> None:
    """Record the terms whose effect the data cannot show."""
    for term in pd.Index(terms)[pd.Index(terms).duplicated()]:
        problems.add_column(term, "the same label as another term", "Rename the column.")
    varies = np.isfinite(scale) & (scale > _CONSTANT * np.abs(centre))
    for position in np.flatnonzero(~varies).tolist():
        if np.isfinite(scale[position]):
            way_out = "A constant has no effect: take it out of the formula."
            problems.add_column(terms[position], "the same value in every row", way_out)
        else:
            problems.add_column(terms[position], "values that are too large", "Rescale them.")
    names = [term for term, kept in zip(terms, varies, strict=True) if kept]
    standardised = (matrix[:, varies] - centre[varies]) / scale[varies]
    if strata is not None:
        standardised -= pd.DataFrame(standardised).groupby(strata).transform("mean").to_numpy()
    for position, others in redundant_columns(standardised).items():
        causes = [listing(names[other] for other in others)] * bool(others)
        causes += ["the strata"] * (strata is not None)
        problems.add_column(
            names[position],
            f"values that are exactly collinear with {' and '.join(causes)}",
            "The effects cannot be told apart: take one of them out of the formula.",
        )
