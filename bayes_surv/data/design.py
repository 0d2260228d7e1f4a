"""Design matrices: learn a formula's encoding from one table, and apply it to any other."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.components.options import from_json
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import as_frame
from bayes_surv.core.errors import ModelError
from bayes_surv.core.problems import Problems
from bayes_surv.data.estimable import check_columns, check_levels, check_origins, redundant_columns
from bayes_surv.data.factors import FactorReader, Learned
from bayes_surv.data.groups import GroupTerm
from bayes_surv.data.matrices import absorbed_factors, materialise, read_factors
from bayes_surv.data.onset import Onset
from bayes_surv.data.splines import values_to_show
from bayes_surv.data.spreads import Overlap, balanced_spreads
from bayes_surv.spec.formula import check_meaning, parse_formula


@dataclass(frozen=True, eq=False)
class Encoding:
    """How one formula turns a table into a design matrix, fixed once it is learned.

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
    origins : tuple of int
        For each column, the position of its term in the formula.
    onset : Onset or None
        The term for the time of the first event, which follows those of the `formula`.
    shown : dict
        For each spline or polynomial of one plain column, by label: rounded values of that column
        at which results show its effect, the median first.
    absorbed : dict
        The factors of the strata that interact with others, by label, and whether each is 0 or 1.
        The baselines hold their main effects, as they hold the intercept.
    groups : tuple of GroupTerm
        One for each of the formula's groupings, and last one for any offsets of the fitted rows.
    """

    formula: str
    terms: tuple[str, ...]
    centre: Floats
    scale: Floats
    learned: Learned
    overlap: Overlap = field(default_factory=Overlap)
    balanced: dict[str, float] = field(default_factory=dict)
    origins: tuple[int, ...] = ()
    onset: Onset | None = None
    shown: dict[str, list[float]] = field(default_factory=dict)
    absorbed: dict[str, bool] = field(default_factory=dict)
    groups: tuple[GroupTerm, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the table's columns that the formula reads."""
        return parse_formula(self.formula).columns

    @cached_property
    def varying(self) -> tuple[int, ...]:
        """The columns whose effects change with time."""
        return self._columns_of(parse_formula(self.formula).varying)

    @cached_property
    def by_cluster(self) -> tuple[int, ...]:
        """The columns whose effects vary by cluster."""
        return self._columns_of(parse_formula(self.formula).by_cluster)

    @property
    def groupings(self) -> tuple[GroupTerm, ...]:
        """The `groups` of the formula's terms, which leaves out any offsets."""
        return self.groups[: len(parse_formula(self.formula).groupings)]

    @property
    def spread(self) -> Floats:
        """What priors count as one SD of each column."""
        return np.maximum(self.scale, [self.balanced.get(term, 0.0) for term in self.terms])

    def _columns_of(self, terms: frozenset[frozenset[str]]) -> tuple[int, ...]:
        return tuple(j for j in range(len(self.origins)) if frozenset(self.term_of(j)) in terms)

    def term_of(self, column: int) -> tuple[str, ...]:
        """Return the factors of the term that a column comes from."""
        if column >= len(self.origins):
            return (self.terms[column],)
        return parse_formula(self.formula).terms[self.origins[column]]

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
        cls,
        formula: str,
        frame: pd.DataFrame,
        problems: Problems,
        strata: Ints | None = None,
        strata_columns: Sequence[str] = (),
    ) -> tuple[Self, Floats]:
        """Return the encoding of `formula` on `frame`, and its matrix.

        Both may be used only if nothing was added to `problems`. A term must vary within the
        `strata`, if these are given, since each stratum has a baseline of its own.
        """
        parsed = parse_formula(formula)
        check_meaning(formula)
        learned = Learned()
        reader = FactorReader(frame, problems, learned, True)
        values, valid = read_factors(parsed, reader, len(frame))
        if not valid.any() or not check_levels(learned, len(frame), problems):
            return cls(formula, (), np.empty(0), np.empty(0), learned), np.empty((len(frame), 0))

        absorbed = absorbed_factors(parsed, values, valid, strata_columns)
        terms, matrix, columns = materialise(parsed, values, valid, absorbed)
        usable = matrix if valid.all() else matrix[valid]
        with np.errstate(all="ignore"):
            centre = usable.mean(axis=0)
            scale = usable.std(axis=0)
        groups = None if strata is None else strata[valid]
        check_columns(terms, usable, centre, scale, groups, problems)
        with np.errstate(all="ignore"):
            matrix -= centre
        if problems:
            return cls(formula, terms, centre, scale, learned), matrix

        blocks = [*zip(parsed.reads, columns, strict=True)]
        overlap = Overlap.learn(terms, matrix, blocks)
        crossed = [j for reads, block in blocks if len(reads) > 1 for j in block]
        if crossed and groups is not None:
            check_origins(terms, matrix, overlap, crossed, groups, problems)
        spreads = balanced_spreads(parsed, values, columns, overlap.scale(terms, scale))
        balanced = {terms[j]: spread for j, spread in spreads.items()}
        origins = tuple(position for position, block in enumerate(columns) for _ in block)
        shown = values_to_show(parsed, frame[valid])
        encoding = cls(
            formula,
            terms,
            centre,
            scale,
            learned,
            overlap,
            balanced,
            origins,
            None,
            shown,
            absorbed,
        )
        return encoding, matrix

    def with_onset(self, label: str, onset: Onset, times: Floats | None = None) -> Self:
        """Return the encoding with a last term for first events, centred at their `times`."""
        others = slice(-1 if self.onset else None)
        values = np.zeros(1) if times is None else onset(times)
        return replace(
            self,
            terms=(*self.terms[others], label),
            centre=np.append(self.centre[others], values.mean()),
            scale=np.append(self.scale[others], values.std() or 1.0),
            onset=onset,
        )

    def matrix(self, table: Any, problems: Problems) -> Floats:
        """Return the (rows, terms) matrix in original units, less `centre`.

        Each row depends on that row of `table` alone, and is NaN if it adds to `problems`.
        """
        frame = as_frame(table)
        parsed = parse_formula(self.formula)
        damaged = ModelError(f"The stored encoding does not fit its formula {self.formula!r}.")
        try:
            reader = FactorReader(frame, problems, self.learned, False)
            values, valid = read_factors(parsed, reader, len(frame))
        except (LookupError, TypeError, AttributeError) as error:
            raise damaged from error
        if not valid.any():
            return np.full((len(frame), len(self.terms)), np.nan)
        terms, matrix, _ = materialise(parsed, values, valid, self.absorbed)
        if terms != self.terms[: -1 if self.onset else None]:
            raise damaged
        matrix -= self.centre[: len(terms)]
        return self.padded(matrix)

    def padded(self, matrix: Floats) -> Floats:
        """Return the formula's matrix with the empty column of any `onset`."""
        return np.pad(matrix, ((0, 0), (0, 1))) if self.onset else matrix

    def to_dict(self) -> dict[str, Any]:
        """Return the encoding as JSON holds it."""
        stored = asdict(self)
        stored |= stored.pop("learned")
        for name in ("terms", "centre", "scale", "origins"):
            stored[name] = np.array(stored[name], object).tolist()
        return stored

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Restore what `to_dict` gave. The formula passes the allow-list again."""
        parse_formula(stored["formula"])
        arrays = np.array([stored["centre"], stored["scale"]], float)
        centre, scale = arrays.reshape(2, len(stored["terms"]))
        return from_json(cls, stored | {"learned": stored}, centre=centre, scale=scale)


@dataclass(frozen=True, eq=False)
class Selection:
    """Columns picked from the hazards' design matrices, laid side by side.

    Attributes
    ----------
    positions : tuple of int
    terms, scale
        Each column's label and SD.
    overlap, balanced
        What the priors need, by label: how far an interaction repeats its main effects, and the SD
        that an indicator would have if its groups were of one size.
    """

    positions: tuple[int, ...]
    terms: tuple[str, ...]
    scale: Floats
    overlap: Overlap
    balanced: dict[str, float]

    @classmethod
    def of(cls, encodings: Sequence[Encoding], positions: Sequence[int] | Ints) -> Self:
        """Return the columns at these `positions` among all hazards' columns."""
        terms = [term for encoding in encodings for term in encoding.terms]
        overlaps = [encoding.overlap for encoding in encodings for _ in encoding.terms]
        picked = np.array(positions, np.intp)
        return cls(
            positions=tuple(picked.tolist()),
            terms=tuple(terms[position] for position in picked),
            scale=np.concatenate([encoding.scale for encoding in encodings])[picked],
            overlap=Overlap.among({terms[position]: overlaps[position] for position in picked}),
            balanced={term: sd for encoding in encodings for term, sd in encoding.balanced.items()},
        )

    @classmethod
    def union(cls, encodings: Sequence[Encoding], designs: Sequence[Floats]) -> Self:
        """Return every column, less the repeated ones and those that the others determine."""
        terms = [term for encoding in encodings for term in encoding.terms]
        named = cls.of(encodings, np.flatnonzero(~pd.Index(terms).duplicated()))
        if len(named.terms) == max(len(encoding.terms) for encoding in encodings):
            return named
        redundant = redundant_columns(named.pick(designs) / named.scale)
        return cls.of(encodings, np.delete(named.positions, list(redundant)))

    def pick(self, designs: Sequence[Floats]) -> Floats:
        """Return the selected columns of the hazards' matrices."""
        return np.hstack(designs).take(np.array(self.positions, np.intp), axis=1)

    def to_dict(self) -> dict[str, Any]:
        """Return what JSON holds. The rest follows from the hazards' encodings."""
        return {"positions": list(self.positions)}
