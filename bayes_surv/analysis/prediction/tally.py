"""What remains of a prediction for a part of the rows, and the sum of such parts."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.intervals import summarise, with_limits
from bayes_surv.analysis.prediction import footnotes
from bayes_surv.analysis.prediction.flags import ENDED, invalid_notes
from bayes_surv.analysis.prediction.result import SHARE, Prediction, share_past, total_note
from bayes_surv.analysis.prediction.survivors import survivors_note
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.note import Note, of_kind
from bayes_surv.core.wording import with_level


@dataclass(frozen=True, eq=False)
class Tally:
    """A prediction without its rows. Adding two takes the totals within each draw.

    Attributes
    ----------
    axes : pandas.DataFrame
        The first part's `total`, of which only the columns and the labels count.
    draws : ndarray
        (draws, lines of the total).
    extrapolated : ndarray
        The part of each line's mean that lies past the follow-up.
    beyond : float
        The sum over the rows of the share of their horizon that does.
    outlasting : float
        The number of rows that outlast a far horizon.
    flags : Counter
        The number of rows with each flag, of which "" is none.
    by_cluster : ndarray
        The numbers of rows in a new cluster, in none, and in a fitted one.
    part_notes : tuple of Note
        The distinct notes of the parts.
    """

    label: str
    level: float
    axes: pd.DataFrame
    draws: Floats
    extrapolated: Floats
    beyond: float
    outlasting: float
    flags: Counter[str]
    by_cluster: Ints
    part_notes: tuple[Note, ...]

    @classmethod
    def of(cls, result: Prediction) -> Self:
        """Return the tally of one part."""
        assert result.total_draws is not None
        total, notes = result.total, tuple(map(Note.of, result.notes))
        valid = result.flags.isin(["", ENDED]).sum()
        return cls(
            result.label,
            result.level,
            total,
            result.total_draws,
            (total["mean"] * total.get(SHARE, 0.0)).to_numpy(),
            float(np.nansum(result.table.get("beyond_follow_up", 0.0))),
            sum(n.facts["share"] for n in of_kind(notes, "survivors")) * valid,
            Counter(result.flags.value_counts().to_dict()),
            of_kind(notes, "scope")[0].facts["rows"],
            notes,
        )

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            draws=self.draws + other.draws,
            extrapolated=self.extrapolated + other.extrapolated,
            beyond=self.beyond + other.beyond,
            outlasting=self.outlasting + other.outlasting,
            flags=self.flags + other.flags,
            by_cluster=self.by_cluster + other.by_cluster,
            part_notes=tuple(dict.fromkeys(self.part_notes + other.part_notes)),
        )

    @property
    def total(self) -> pd.DataFrame:
        """The `total` of all the parts' rows."""
        total = with_limits(self.axes, summarise(self.draws, self.level, "median" in self.axes))
        if SHARE in total:
            total[SHARE] = share_past(np.append(total["mean"], self.extrapolated))
        return total

    @property
    def title(self) -> str:
        """That of the prediction."""
        return with_level(self.label, self.level)

    @property
    def notes(self) -> tuple[str, ...]:
        """The parts' notes. Those that count rows or add them up are worded anew, for all rows."""
        return tuple(dict.fromkeys(map(self._for_all_rows, self.part_notes)))

    def _for_all_rows(self, note: Note) -> str:
        rows = self.flags.total()
        valid = self.flags[""] + self.flags[ENDED]
        match note.kind:
            case "scope":
                return footnotes.scope(self.by_cluster, note.facts["unit"])
            case "invalid":
                return invalid_notes(pd.Series(dict(self.flags.most_common())))[0]
            case "ended":
                return footnotes.had_ended(self.flags[ENDED], rows, **note.facts)
            case "horizon":
                share = self.total[SHARE].iloc[0]
                return footnotes.horizon_beyond(self.beyond / valid, share, **note.facts)
            case "survivors":
                facts = note.facts
                share = self.outlasting / valid
                return survivors_note(share, facts["horizon"], facts["unit"], note.advice)
            case "total":
                return total_note(self.total, valid, rows)
        return note
