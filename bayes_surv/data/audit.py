"""Count what a table holds and list what is wrong with it, without fitting anything."""

import copy
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.limits import SMALLEST_GROUP, concealed
from bayes_surv.core.note import Note
from bayes_surv.core.problems import Problems, counted
from bayes_surv.core.result import Result
from bayes_surv.data.blanks import blank_cells
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.detection import count_off_grid
from bayes_surv.data.doubts import find_doubts
from bayes_surv.data.inspection import Inspection, inspect_table
from bayes_surv.data.outcomes import has_density_at_zero
from bayes_surv.data.outliers import find_outliers
from bayes_surv.data.outside import describe_outside
from bayes_surv.data.recording import Grid
from bayes_surv.data.recording_notes import describe_off_grid, describe_recording
from bayes_surv.data.resolving import read_inspected
from bayes_surv.plots.audit import plot_patterns
from bayes_surv.spec.model import Model

_PATTERNS = {1: ("events", "censored"), 2: ("both", "first_only", "second_only", "neither")}
_FOLLOW_UP = ["median_follow_up", "longest_follow_up"]
_ASSUMED = {
    "impute": "The blanks are imputed, on the assumption that they are missing at random: given "
    "the other covariates and the outcomes, a value has no bearing on whether it is blank. The "
    "data cannot test that.",
    "level": "A blank is a level of its own. That suits a prediction, or a randomised treatment, "
    "if the blank was known at the start. It does not remove confounding by that column.",
}
# From a list of rows to the end of its note, which may go on to quote their cells.
_ROW_LIST = re.compile(r"(?::|( in| with| out)) rows? .*", re.DOTALL)


def audit(model: Model, table: Any) -> "Audit":
    """Count the subjects and events of a table as `model` reads it, and list every problem.

    Parameters
    ----------
    model : Model
    table : DataFrame

    Returns
    -------
    Audit
        It lists what a fit would refuse. That includes a model which does not suit the table, as
        when a formula holds an outcome. Its terms and priors are tried once the table is sound.

    Raises
    ------
    DataError
        If the table cannot be read at all, as when it lacks a column that the model names.
    """
    found = inspect_table(model, table)
    if not found.problems:
        try:
            read_inspected(found)
        except (DataError, ModelError) as refusal:
            found.problems.add_refusal(refusal, refusal.options)
    return Audit.of(found)


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Result):
    """What a table holds, and what is wrong with it.

    Attributes
    ----------
    table : pandas.DataFrame
        Per cluster, over the valid rows: `subjects`; the event patterns `both`, `first_only`,
        `second_only` and `neither` (`events` and `censored` for one endpoint); subjects with both
        events at the `same_time` and with `zero_times`; and the median and longest follow-up.
        The first event of a composite endpoint is progression alone.
        Only `subjects` is known while a column of times or events is refused as a whole.
    problems : pandas.DataFrame
        One line per `row` and `problem`, with its `column` and `way_out`. `row` is the table's
        own index label, or None for a problem of a whole column. One of the model has no `column`.
    counts : dict
        The totals, which hold no subject's row.
    messages : tuple of str
        Each kind of problem in words, with its first few rows.
    details : tuple of str
        The values and rows behind `doubts`. Like `messages`, they are not saved.
    options : tuple of str
        The keywords that the advice in `messages` names.
    """

    table: pd.DataFrame
    problems: pd.DataFrame
    counts: dict[str, Any]
    messages: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    options: tuple[str, ...] = ()

    @classmethod
    def of(cls, found: Inspection) -> Self:
        """Return the audit of an inspected table."""
        table = _by_cluster(found)
        counts = _totals(found, table)
        if found.misread:
            unknown = table.columns.drop(["cluster", "subjects"])
            table = table.assign(**dict.fromkeys(unknown, np.nan))
            events = dict.fromkeys(counts["events"])
            counts |= dict.fromkeys(unknown.drop(_FOLLOW_UP))
            counts |= {"events": events, "composite": 0, "moved_off_zero": 0}
        outliers = find_outliers(found)
        attrs = found.frame.attrs
        doubts = _without_rows(attrs.get("doubts", ()))
        doubts += outliers.keys()
        if all(problem.column is None for problem in found.problems):
            doubts += find_doubts(found)
        counts["doubts"] = doubts
        counts |= _blanks(found, doubts)
        outside = describe_outside(found.model, covariate_columns(found.model))
        counts["reading_notes"] = _without_rows(attrs.get("notes", ())) + outside
        sources = [source for source in (found.dropped, found.problems) if source]
        messages = [source.describe(problem) for source in sources for problem in source]
        problems = pd.concat(
            [source.table for source in sources or [found.problems]], ignore_index=True
        )
        details = tuple(outliers.values())
        options = tuple(name for source in sources for name in source.options)
        return cls(table, problems, counts, tuple(messages), details, options)

    @property
    def passed(self) -> bool:
        """Whether the model can be fitted to the table, after any dropping that it allows."""
        return self.counts["passed"]

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the first and second event of `table`, as `Model.labels` gives them."""
        return tuple(self.counts["labels"])

    @property
    def events(self) -> dict[str, int | None]:
        """The number of each event by name: a composite endpoint first, then its two parts."""
        return dict(self.counts["events"])

    @property
    def doubts(self) -> tuple[str, ...]:
        """What may be a mistake in the data that would change the results, in sentences."""
        return tuple(self.counts.get("doubts", ()))

    @property
    def reading_notes(self) -> tuple[str, ...]:
        """How the input was read where that was a choice, such as its encoding, in sentences."""
        return tuple(self.counts.get("reading_notes", ()))

    @property
    def grids(self) -> dict[str, Grid]:
        """By the name of its event, the grid of each endpoint that was recorded on one."""
        pairs = zip(self.labels, self.counts["grids"], strict=True)
        return {label: Grid(**grid) for label, grid in pairs if grid}

    @property
    def grid(self) -> Grid | None:
        """The terminal endpoint's grid, or else the first one's, if either has one."""
        return next(reversed(self.grids.values()), None)

    @property
    def recording_notes(self) -> tuple[str, ...]:
        """How times that are known only to a period or an interval are read, in sentences."""
        return tuple(self.counts["recording_notes"])

    @property
    def blanks(self) -> dict[str, int]:
        """By column, the subjects whose blank is imputed or is a level."""
        return dict(self.counts.get("blanks", {}))

    @property
    def blank_notes(self) -> tuple[str, ...]:
        """How much of the covariates is missing, and what the model assumes of that."""
        if not self.blanks:
            return ()
        counts = self.counts
        share = counts["incomplete"] / counts["subjects"]
        how_many = f"{counted(counts['incomplete'], 'subject')} ({share:.0%})"
        return f"Covariates are blank for {how_many}: {_listed(self.blanks)}.", _ASSUMED[
            counts["missing"]
        ]

    @property
    def _counted(self) -> bool:
        return None not in self.events.values()

    @property
    def title(self) -> str:
        counts = self.counts
        clusters = f" in {counted(counts['clusters'], 'cluster')}" if counts["clusters"] else ""
        verdict = "ready to fit" if self.passed else "NOT ready to fit"
        if self.passed and self.doubts:
            verdict = f"can be fitted, but check {counted(len(self.doubts), 'doubt')} first"
        return f"Audit of {counted(counts['subjects'], 'subject')}{clusters}: {verdict}"

    @property
    def notes(self) -> Sequence[str]:
        counts = self.counts
        events = "not counted, as the times or events cannot be read yet"
        if self._counted:
            events = _listed(self.events)
        unit = f" Times are in {counts['time_unit']}." if counts["time_unit"] else ""
        notes = [f"Events: {events}.{unit}"]
        if composite := self.events.keys() - set(self.labels):
            first, terminal = self.labels
            notes.append(f"{composite.pop()} is {first} or {terminal}, whichever comes first.")
        if len(self.labels) == 2:
            notes.append(Note("'First' is {}, and 'second' is {}.".format(*self.labels), "columns"))
        for key, text in (
            ("dropped", f"dropped as invalid, of {counts['rows']:,}"),
            ("invalid", f"invalid, of {counts['rows']:,}, and left out of these counts"),
            ("composite", "read as the terminal event alone, as the first endpoint is composite"),
            ("moved_off_zero", "with an event at time zero, read as half the least positive time"),
        ):
            if counts[key]:
                notes.append(f"{counted(counts[key], 'row')} {text}.")
        notes += [*self.blank_notes, *self.recording_notes]
        notes += [
            f"The last cut point or knot of {name} is at {last:g}, and follow-up runs to "
            f"{longest:g}. Are they in the same unit?"
            for name, (last, longest) in counts.get("stray_cuts", {}).items()
        ]
        summaries = (
            f"Column {problem['column']!r} has {problem['problem']} in "
            f"{counted(problem['rows'], 'row')}."
            for problem in counts["problems"]
        )
        notes += [*self.reading_notes, *self.doubts, *self.details]
        return [*notes, *(self.messages or summaries)]

    def plot(self, ax: Any = None) -> Any:
        """Draw each cluster's subjects as a bar, divided by their pattern of events."""
        names = self.labels
        legend = [*names, "censored"]
        if len(names) == 2:
            legend = ["both", *(f"{name} only" for name in names), "neither"]
        patterns = self.table[list(_PATTERNS[len(names)])].to_numpy()
        if not self._counted:
            patterns = self.table[["subjects"]].to_numpy()
            legend = ["events not counted"]
        return plot_patterns(self.table["cluster"].tolist(), patterns, legend, ax)

    def pooled(self) -> pd.DataFrame:
        """Return `table` as it can be shared, with no row of under 5 subjects.

        Such clusters go into one last row, which has no follow-up. If it is still too small, the
        next smallest cluster joins it, so that the totals do not give its members away either.
        """
        table = self.table
        sizes = table["subjects"].to_numpy()
        small = concealed(sizes)
        if not small.any():
            return table.copy()
        kind = "small" if sizes[small].max() < SMALLEST_GROUP else "smallest"
        row = table.loc[small].drop(columns=["cluster", *_FOLLOW_UP]).sum(min_count=1).to_dict()
        row["cluster"] = table["cluster"].iloc[0]
        if clusters := self.counts["clusters"]:
            # A row of a saved table may stand for several clusters already.
            members = clusters - (~small).sum()
            row["cluster"] = f"({counted(members, f'{kind} cluster')})"
        return pd.concat([table[~small], pd.DataFrame([row])], ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        """Return the counts and the `pooled` table as JSON holds them."""
        table = self.pooled().to_dict("list")
        for name in _FOLLOW_UP:
            table[name] = [None if pd.isna(value) else value for value in table[name]]
        return {"counts": copy.deepcopy(self.counts), "table": table}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Restore what `to_dict` gave. `problems` is empty, and `counts` still counts them."""
        table = pd.DataFrame(stored["table"]).astype(dict.fromkeys(_FOLLOW_UP, float))
        return cls(table, Problems(pd.RangeIndex(0)).table, stored["counts"])


def _listed(counts: dict[str, Any]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _without_rows(notes: Sequence[str]) -> list[str]:
    """Return each of a table's notes once, less the row labels, which may identify subjects."""
    cut = (_ROW_LIST.sub(lambda at: f"{at[1]} some rows." if at[1] else ".", n) for n in notes)
    return list(dict.fromkeys(cut))


def _by_cluster(found: Inspection) -> pd.DataFrame:
    model, outcomes, single = found.model, found.outcomes, found.single
    labels = list(found.coding.clusters)
    cluster = found.valid_covariates.cluster
    if (cluster < 0).any():
        cluster = np.where(cluster < 0, len(labels), cluster)
        labels.append("(new)" if labels else "all")
    first, last = outcomes.event[0], outcomes.event[-1]
    flags: dict[str, Any] = {"subjects": True}
    masks = [first, ~first]
    if model.joint:
        masks = [first & last, first & ~last, ~first & last, ~first & ~last]
    flags |= zip(_PATTERNS[len(model.endpoints)], masks, strict=True)
    if model.joint:
        flags["same_time"] = outcomes.same_time
    # A subject without any later visit is censored at 0 for that endpoint, which is no oddity.
    visited = np.array([[endpoint.time_lower is not None] for endpoint in model.endpoints])
    flags["zero_times"] = ((outcomes.time == 0) & (outcomes.event | ~visited)).any(axis=0)
    ends = outcomes.time.max(axis=0)
    if model.recurrent and (histories := found.histories):
        ends = histories.stop[histories.last[histories.owner[found.heads]]]
    follow_up = pd.Series(ends[single]).groupby(cluster[single])
    times = follow_up.agg(["median", "max"]).set_axis(_FOLLOW_UP, axis=1)
    seen = times.index.to_numpy()
    table = pd.DataFrame({"cluster": pd.Index(labels, dtype=str)[seen]})
    for name, mask in flags.items():
        table[name] = np.bincount(cluster, mask * found.counts)[seen].astype(int)
    return table.join(times.reset_index(drop=True))


def _totals(found: Inspection, table: pd.DataFrame) -> dict[str, Any]:
    model = found.model
    outcomes = found.outcomes
    event = outcomes.event
    counts = found.counts
    at_zero = int((found.intervals.upper == 0).any(axis=0) @ counts)
    clocks = zip(found.timing.clocks, found.as_read.time, event, strict=True)
    off_grid = [count_off_grid(clock.step, time, happened) for clock, time, happened in clocks]
    events = event.astype(int)
    if model.recurrent and (histories := found.histories):
        events[0] = np.bincount(histories.owner, histories.recurs)[histories.owner[found.heads]]
    return {
        "passed": not found.problems,
        "rows": len(found.dropped.index),
        "dropped": len(found.dropped.index) - len(found.frame),
        "invalid": int(found.problems.invalid.sum()),
        "clusters": len(table) if model.cluster else 0,
        **{name: int(table[name].sum()) for name in table.columns.drop(["cluster", *_FOLLOW_UP])},
        **event_counts(model, (events @ counts).tolist(), int(outcomes.same_time @ counts)),
        "moved_off_zero": 0 if has_density_at_zero(model) else at_zero,
        "late_entries": int((outcomes.entry > 0) @ counts),
        "large_strata": [
            np.flatnonzero(np.bincount(stratum + 1, counts)[1:] >= SMALLEST_GROUP).tolist()
            for stratum in found.valid_covariates.stratum
        ],
        "missing": model.missing,
        "time_unit": found.unit,
        "stray_cuts": {} if found.misread else _stray_cuts(found),
        "grids": [grid and asdict(grid) for grid in found.recording.common.grids],
        "off_grid": off_grid,
        "recording_notes": [
            *describe_recording(model, found.recording, found.unit),
            *describe_off_grid(model, off_grid),
        ],
        "problems": [
            {"column": problem.column, "problem": problem.what, "rows": len(problem.rows)}
            for problem in (*found.dropped, *found.problems)
        ],
    }


def _blanks(found: Inspection, doubts: list[str]) -> dict[str, Any]:
    """Count the subjects with a blank, by column and in all, and add any `doubts` of them."""
    covariates, histories, counts = found.coding.covariate_model, found.histories, found.counts
    marks = {}
    for one in covariates.fillable if covariates else ():
        blank = blank_cells(one, found.frame)
        if (blank := (histories.any_row(blank) if histories else blank)[found.heads]).any():
            marks[one.name] = blank
    for name, blank in marks.items() if found.model.missing == "level" else ():
        shares = pd.Series(blank).groupby(found.outcomes.event[-1]).mean()
        if np.ptp(shares) > 0.5:
            doubts.append(
                f"Column {name!r} is blank mostly for one outcome. If it is filled in after the "
                "start, its level for blanks predicts the outcome from itself: leave it out."
            )
    return {
        "blanks": {name: int(blank @ counts) for name, blank in marks.items()},
        "incomplete": int(np.sum(np.any([*marks.values()], axis=0) * counts)),
    }


def event_counts(model: Model, events: Sequence[int], same_time: int) -> dict[str, Any]:
    """Name the `events` behind each hazard. A composite also counts those at the `same_time`."""
    first = model.first
    terminal_alone = same_time if first.composite else 0
    named = {first.name: events[0] + terminal_alone} | dict(zip(model.labels, events, strict=True))
    return {"events": named, "labels": list(model.labels), "composite": terminal_alone}


def _stray_cuts(found: Inspection) -> dict[str, list[float]]:
    """Return the last stated cut and the longest follow-up, where they seem to differ in unit."""
    stray = {}
    outcomes = found.outcomes
    for endpoint, label, time, event in zip(
        found.model.endpoints, found.model.labels, outcomes.time, outcomes.event, strict=True
    ):
        baseline = endpoint.baseline
        if event.any() and baseline.defined and len(baseline.labels) > 1:
            longest = float(outcomes.time.max())
            last = float(baseline.breaks(longest)[-1])
            # An early cut, such as day 100 after a transplant, has many events before it.
            if last > 2 * longest or last < min(longest / 10, np.quantile(time[event], 0.1)):
                stray[label] = [last, longest]
    return stray
