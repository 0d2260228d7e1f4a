"""The fitted subjects as they were at their start, and the groups that the page compares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_surv.analysis.rounding import coarse
from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import column
from bayes_surv.core.labels import match_labels, read_labels
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.report.findings import Findings
from bayes_surv.report.names import levels_of


@dataclass(frozen=True, eq=False)
class Cohort:
    """The fitted subjects. An entry stands for `counts` of them, and has their first values."""

    found: Findings
    most_groups = 6

    @cached_property
    def counts(self) -> Floats:
        """How many subjects each entry stands for."""
        return self.found.fitted.data.fitted.count

    def size(self, members: Bools) -> int:
        """Return the number of subjects among some entries."""
        return round(self.counts[members].sum())

    def numbers(self, name: str) -> Floats | None:
        """Return a covariate that is a measurement, or None if it names groups."""
        resolved = self.found.fitted.resolved
        strata = [each for endpoint in resolved.model.endpoints for each in endpoint.strata_columns]
        if name in levels_of(resolved) or name in strata:
            return None
        series = self._first_values(name)
        problems = Problems(series.index)
        values = read_numbers(series, problems, required=False)
        return None if problems or pd.Series(values).nunique() <= 2 else values

    def blank(self, name: str) -> Bools:
        """Mark the entries that have no value of a covariate."""
        series = self._first_values(name)
        return read_labels(series, Problems(series.index), required=False).isna()

    def levels(self, name: str, most: int) -> dict[str, Bools]:
        """Return the members of the `most` largest levels that the page may name."""
        series = self._first_values(name)
        series = series.astype("Int64") if pd.api.types.is_bool_dtype(series) else series
        labels = read_labels(series, Problems(series.index), required=False)
        known = levels_of(self.found.fitted.resolved).get(name, [])
        codes = match_labels(labels, known)
        if (codes[labels.notna()] < 0).any():
            known = labels.categories.tolist()
            codes = np.asarray(labels.codes, np.intp)
        sizes = np.bincount(codes[codes >= 0], self.counts[codes >= 0], len(known))
        return {
            known[code]: codes == code
            for code in sorted(np.argsort(-sizes, kind="stable")[:most])
            if sizes[code] >= SMALLEST_GROUP and self.found.privacy.may_name(name, [known[code]])
        }

    def quantiles(self, values: Floats, members: Bools, shares: list[float]) -> list[str]:
        """Return quantiles over some subjects, too coarse to be anyone's own value."""
        weights = self.counts[members]
        found = np.quantile(values[members], shares, method="inverted_cdf", weights=weights)
        return list(map(coarse, found))

    def groups_by(self, name: str, named: bool = False) -> dict[str, Bools]:
        """Return the members of each group by its name: levels, or the two sides of the median.

        If they are to be `named`, every level follows its column's name.
        """
        names = self.found.names
        groups = {}
        if (values := self.numbers(name)) is not None:
            (middle,) = self.quantiles(values, np.isfinite(values), [0.5])
            low, high = values <= float(middle), values > float(middle)
            if min(self.size(low), self.size(high)) >= SMALLEST_GROUP:
                label = names.with_unit(name)
                groups = {f"{label} up to {middle}": low, f"{label} over {middle}": high}
        else:
            for level, members in self.levels(name, self.most_groups).items():
                label = names.group(name, level, named)
                groups[f"{label} ({level})" if label in groups else label] = members
        return groups

    @cached_property
    def groups(self) -> dict[str, Bools]:
        """The groups of the covariate of interest, or else everyone."""
        name = self.found.focus.covariate
        if name is not None and len(groups := self.groups_by(name)) > 1:
            return groups
        everyone = np.ones(len(self.counts), bool)
        return {"All": everyone} if self.size(everyone) >= SMALLEST_GROUP else {}

    @property
    def columns(self) -> list[Bools]:
        """The members of each group and, if there are several, of all of them together."""
        groups = list(self.groups.values())
        return groups + [np.any(groups, axis=0)] * (len(groups) > 1)

    @property
    def is_whole(self) -> bool:
        """Whether every subject is in one of the groups."""
        return bool(np.any(list(self.groups.values()), axis=0).all())

    def _first_values(self, name: str) -> pd.Series:
        data = self.found.fitted.data
        series = column(data.given, name)
        return series if data.fitted.head is None else series.iloc[data.fitted.head]
