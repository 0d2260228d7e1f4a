"""Reading what a user asks a prediction for: endpoints, times, landmarks and values."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.forecasting.calendar import Calendar, calendar_of
from bayes_surv.analysis.forecasting.dated import scheduled_ends
from bayes_surv.analysis.prediction.clusters import with_new_clusters
from bayes_surv.analysis.prediction.draws import Draws
from bayes_surv.analysis.prediction.flags import flag_invalid, no_flags
from bayes_surv.analysis.prediction.groups import with_new_groups
from bayes_surv.analysis.prediction.history import at_landmarks, at_the_start
from bayes_surv.analysis.prediction.paths import Pasts, Paths, assigned, checked_paths
from bayes_surv.analysis.prediction.published import RATIO, ratios_of
from bayes_surv.analysis.prediction.recurrences import with_recurrences
from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.analysis.prediction.tail import with_tails
from bayes_surv.analysis.prediction.today import at_their_present, on_the_calendar
from bayes_surv.analysis.prediction.waning import checked_waning, with_waning
from bayes_surv.components.component import as_level, count, must_be
from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import as_frame, column, find_columns
from bayes_surv.core.errors import DataError, ModelError, one_of
from bayes_surv.core.problems import strictly
from bayes_surv.core.times import read_times
from bayes_surv.data.blanks import remembered
from bayes_surv.data.calendar_months import CalendarMonths
from bayes_surv.data.episodes import Episodes
from bayes_surv.data.new_rows import read_covariates, read_history
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.inference.draws import kept_draws
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.composition import POSITION
from bayes_surv.model.states import StateSpace
from bayes_surv.spec.endpoint import EVENT_FREE
from bayes_surv.spec.model import Model
from bayes_surv.spec.waning import Waning
from bayes_surv.tables.units import settle_unit

#: A large table of sums over time is scored on this many draws, since each costs a hundred times
#: what a probability does. The Monte Carlo error of a mean is then a twentieth of the posterior SD.
FEWER_DRAWS = 400
#: A table with more rows, or a forecast with more lines, is large.
LARGE = 1000
# The events per subject that the crude rate puts before the first entry: from here on that
# stretch is worth a note, and from here on a baseline without a shape says nothing about it.
_UNSEEN_NOTED = 0.01
_UNSEEN_REFUSED = 0.5


class PredictionOptions(TypedDict, total=False):
    """What every prediction takes."""

    level: float
    draws: int | None
    progress: bool
    invalid: str
    new_cluster: str | None
    waning: Waning | None
    paths: Paths
    hazard_ratio: Any
    calendar: bool


@dataclass(frozen=True, eq=False)
class Request:
    """New rows for a fit, and the options that every prediction shares.

    `flags` holds, for each of the `given` rows, why it is invalid, or "". Where a subject has
    several rows, `pasts` holds them all, and `given` the last. `origin` is each one's landmark.
    `month` is the mean month in the model's unit, if the times of the `paths` stand for dates.
    Unless `calendar` is False, rows whose landmark is `today` meet the shocks of its `months`.
    Recurrent events up to the landmark count if the request `uses_history`.
    """

    fitted: FittedModel
    given: pd.DataFrame
    flags: pd.Series
    invalid: str
    level: float
    most_draws: int | None
    progress: bool
    new_cluster: str | None
    waning: Waning | None
    paths: Paths
    pasts: Pasts | None
    calendar: bool
    origin: Floats | None = None
    month: float | None = None
    uses_history: bool = True
    hazard_ratio: Any = None
    today: bool = False

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        new: Any,
        level: float = 0.95,
        draws: int | None = None,
        progress: bool = True,
        invalid: str = "refuse",
        new_cluster: str | None = None,
        waning: Waning | None = None,
        paths: Paths | None = None,
        calendar: bool = True,
        hazard_ratio: Any = None,
        **unknown: Any,
    ) -> "Request":
        """Check and encode `new`. None stands for one row, where the model needs no covariate."""
        for name in unknown:
            one_of("option", name, PredictionOptions.__annotations__)
        frame = as_frame(pd.DataFrame(index=[0]) if new is None else new)
        pasts = Pasts.of(fitted.resolved, frame)
        frame = pasts.latest if pasts else frame
        most = None if draws is None else count("draws", draws, 1, 10**9)
        request = cls(
            fitted,
            frame,
            no_flags(frame),
            one_of("value of `invalid`", invalid, ("refuse", "flag")),
            as_level(level),
            most,
            progress,
            new_cluster
            and one_of("value of `new_cluster`", new_cluster, ("predictive", "population")),
            waning and checked_waning(fitted.model, waning),
            checked_paths(fitted.model, {} if paths is None else paths),
            pasts,
            calendar,
            hazard_ratio=hazard_ratio,
        )
        if not isinstance(calendar, bool):
            raise must_be("`calendar`", "True or False", calendar)
        if new_cluster == "predictive" and not fitted.model.group_columns:
            raise ModelError(
                "The model has no clusters, so it cannot say how a new one would differ."
            )
        return request.screened(lambda request: request.x)[0]

    @property
    def resolved(self) -> ResolvedModel:
        """The fit's model, with all that it took from the data."""
        return self.fitted.resolved

    @property
    def model(self) -> Model:
        """The fit's model."""
        return self.resolved.model

    @property
    def space(self) -> StateSpace:
        """The states of the model."""
        return StateSpace.of(self.model)

    @property
    def without_history(self) -> Rows:
        """The valid rows, of which no history is known."""
        return Rows(self.x, at_the_start(len(self.x)))

    @cached_property
    def valid(self) -> Bools:
        """Which of the given rows are valid."""
        return (self.flags == "").to_numpy()

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The valid rows."""
        return self.given if self.valid.all() else self.given[self.valid]

    @cached_property
    def x(self) -> Covariates:
        """The valid rows' covariates, with a code for each new cluster or group."""
        if self.model.recurrent:
            x = with_recurrences(self.resolved, self._pasts, self._episodes, self._waning)
        else:
            x = self._waning({})
        x = with_new_groups(x, self.new_cluster)
        name, seed = self.model.cluster, self.fitted.settings.seed
        if name is None or self.new_cluster == "population":
            return x
        return with_new_clusters(x, self.frame, name, seed, self.new_cluster == "predictive")

    def from_landmark(
        self, landmark: Any, use_history: bool = True
    ) -> tuple["Request", dict[str, Floats]]:
        """Return the request as of each row's landmark, and the `history` there.

        Later rows of a subject are left out, and `paths` count from there. None is the start, from
        which all of a subject's rows are its path.
        """
        if landmark is None:
            return self, at_the_start(len(self.x))
        request, history = self.screened(lambda asked: asked.history(landmark, use_history))
        if self.pasts is not None or self.paths:
            origin = np.zeros(len(self.given))
            origin[request.valid] = history["landmark"]
            request, history = replace(request, origin=origin, uses_history=use_history).screened(
                lambda asked: (asked.x, asked.history(landmark, use_history))[1]
            )
        present = at_their_present(request.frame, history)
        if self.model.recurrent or is_common(landmark) or not present.any():
            return request, history
        known = (request.frame, request.x, history["landmark"], present)
        history |= on_the_calendar(self.resolved, request.months, *known)
        dated = copy(request)  # Unlike `replace`, this keeps what has been read.
        vars(dated)["today"] = True
        return dated, history

    @property
    def months(self) -> Calendar | None:
        """The fit's calendar, unless nothing is asked of it."""
        billed = self.model.last.grace or scheduled_ends(self.given)
        return calendar_of(self.fitted) if self.calendar or billed else None

    @cached_property
    def current(self) -> pd.DataFrame:
        """Each valid subject's row as of its landmark, or without one its first."""
        return self.frame if self.pasts is None else self._pasts.until(self._origins).latest

    def screened[T](self, read: Callable[["Request"], T]) -> tuple["Request", T]:
        """Call `read`, flag the rows that it finds invalid, and call it again on the others."""
        try:
            return self, read(self)
        except DataError as error:
            found = flag_invalid(error, self.frame.index, self.invalid)
        flags = self.flags.copy()
        flags.iloc[np.flatnonzero(self.valid)] = found.to_numpy()
        return replace(self, flags=flags).screened(read)

    @property
    def all_draws(self) -> int:
        """The number of draws in the posterior."""
        sizes = self.fitted.posterior.sizes
        return sizes["chain"] * sizes["draw"]

    def draws(self, costly: bool = False, lines: int | None = None) -> Draws:
        """Return the draws to use: by default all, but for a large table that is `costly`.

        Its size is its `lines`, or else its rows, in all its parts if it is scored in several.
        """
        size = lines or self.given.attrs.get("rows_in_all", len(self.given))
        most = self.most_draws or (FEWER_DRAWS if costly and size > LARGE else None)
        fitted, positions = self.fitted, kept_draws(self.all_draws, most)
        posterior = fitted.posterior
        chain, draw = np.divmod(positions, posterior.sizes["draw"])
        labels = {
            "draw": positions,
            "chain": ("draw", posterior["chain"].to_numpy()[chain]),
            "chain_draw": ("draw", posterior["draw"].to_numpy()[draw]),
        }
        values = fitted.values(most) | {POSITION: positions}
        continued = with_tails(fitted.resolved, values, positions, fitted.settings.seed)
        draws = Draws(*continued, positions, xr.Coordinates(labels))
        if self.today and self.calendar and self.months:
            draws = draws.assign(calendar=self.months.shocks[positions])
        return draws.take(slice(None))

    @property
    def entry(self) -> Floats | None:
        """When each given subject's observation began, if the table says that any began late."""
        model = self.model
        name = model.entry or model.start
        if name is None or not find_columns(self.given, name):
            return None
        rows = self.pasts.rows.iloc[self.pasts.histories.first] if self.pasts else self.given
        times = self._in_unit(column(rows, name).to_frame())
        return times if times.any() else None

    def at_entry(self, wanted: bool) -> dict[str, Floats]:
        """Return the rows' history at their entry if that is `wanted`, and else at time 0."""
        entry = self.entry if wanted else None
        if entry is None:
            return at_the_start(len(self.x))
        free = self.model.joint and self.model.enters_event_free
        return at_landmarks(self.resolved, self.frame, self.x, entry[self.valid], False, None, free)

    def endpoint(self, name: str | None) -> int | None:
        """Return an endpoint's position, the terminal one's by default, or None for event-free."""
        model = self.model
        if name is None:
            return len(model.labels) - 1
        positions: dict[str, int | None] = {label: k for k, label in enumerate(model.labels)}
        # A composite's own name is no label, and means the earlier of the two events.
        positions.setdefault(model.first.name, None)
        positions[EVENT_FREE] = None if model.joint else 0
        return positions[one_of("endpoint", name, positions)]

    def times(self, values: Any, name: str = "times", single: bool = False) -> Floats:
        """Return one or more times in the model's unit."""
        shape = np.array(values, dtype=object).shape
        most_dimensions = 0 if single else 1
        if values is None or len(shape) > most_dimensions or 0 in shape:
            raise DataError(f"`{name}` must be a time{'' if single else ' or a list of times'}.")
        return self._in_unit(pd.Series(values if shape else [values], name=name).to_frame())

    def counting_from(self, origin: float) -> list[str]:
        """Return a note if a prediction starts well before anyone was observed, or refuse it."""
        resolved = self.resolved
        unseen = float(resolved.first_entry - origin) * resolved.terminal_rate
        before = f"Nobody was observed before time {resolved.first_entry:.4g}"
        if unseen > _UNSEEN_REFUSED and any(e.baseline.labels for e in resolved.model.hazards):
            raise ModelError(
                f"{before}, so this baseline cannot predict from time {origin:.4g}. Predict from a "
                "later landmark, as with fit.risk; subtract that time from all times and entries "
                "before fitting; or assume a shape, such as baseline='gompertz'."
            )
        if unseen > _UNSEEN_NOTED:
            return [f"{before}, so the hazard until then is extrapolated."]
        return []

    def history(self, landmark: Any, use_history: bool = True) -> dict[str, Floats]:
        """Return each row's landmark, its first endpoint as it stood then, and if it had ended."""
        given = self.per_row(landmark, "landmark").to_frame()
        given.attrs = self.frame.attrs if isinstance(landmark, str) else {}
        at = self._in_unit(given)
        common = is_common(landmark)
        read_first = self.model.joint and use_history and (at.any() or self._has_history())
        rows, model = self.frame, self.model
        if model.recurrent and use_history and at.any():
            if self.pasts is None:
                raise DataError(
                    "A subject's past events are read from its rows, so `new` needs the columns "
                    f"{model.subject!r} and {model.start!r}."
                )
            read_history(self.resolved, self._pasts.rows)
        if self.pasts is not None:
            rows = self.pasts.rows.iloc[self.pasts.histories.records[0, self.valid]]
        first_event_rows = rows if read_first else None
        return at_landmarks(self.resolved, self.frame, self.x, at, common, first_event_rows)

    @property
    def _origins(self) -> Floats:
        """The valid subjects' landmarks."""
        return np.zeros(len(self.frame)) if self.origin is None else self.origin[self.valid]

    @property
    def _episodes(self) -> Episodes | None:
        """The valid subjects' recurrent events up to their landmarks, if those count."""
        if self.pasts is None or self.origin is None or not self.uses_history:
            return None
        return Episodes.of(self.pasts.histories).take(self.valid).until(self._origins)

    def _waning(self, pinned: Mapping[str, Any]) -> Covariates:
        """Return `_encoded`, with any stated hazard ratio and any waning."""

        def read(more: Mapping[str, Any]) -> Covariates:
            ratios = ratios_of(self.fitted, more.get(RATIO, self.hazard_ratio))
            return replace(self._encoded({**pinned, **more}), ratios=ratios)

        return read({}) if self.waning is None else with_waning(read({}), read, self.waning)

    def _encoded(self, pinned: Mapping[str, Any]) -> Covariates:
        """Encode the valid subjects over time, with the `pinned` columns at one value always."""
        frame, origin = self.frame, self._origins
        keeping = partial(remembered, self.resolved.covariate_model)
        if self.pasts is None and not self.paths:
            return read_covariates(self.resolved, assigned(keeping(frame), pinned))
        pasts = replace(self._pasts, rows=keeping(self._pasts.rows))
        # A path from the start takes the place of the later rows.
        if self.origin is not None or self.paths:
            pasts = pasts.until(origin)
        pasts = pasts.followed_by(self.paths, origin, CalendarMonths.of(frame, self.month))
        return pasts.assign(pinned).covariates(self.resolved, frame.index)

    @cached_property
    def _pasts(self) -> Pasts:
        """The valid subjects' rows. A column that `given` has set is set in all of them."""
        frame = self.frame
        if self.pasts is None:
            return Pasts.owned(frame, np.arange(len(frame)), np.zeros(len(frame)))
        pasts = self.pasts.take(self.valid[self.pasts.histories.owner])
        latest = pasts.latest
        changed = [key for key in frame if key not in latest or not frame[key].equals(latest[key])]
        return pasts.assign({name: frame[name].array for name in changed})

    def _in_unit(self, frame: pd.DataFrame) -> Floats:
        unit = settle_unit(frame, frame.columns, self.resolved.time_unit, fitted=True)
        return strictly(read_times, frame.iloc[:, 0], unit)

    def _has_history(self) -> bool:
        first = self.model.first
        return all(find_columns(self.frame, name) for name in (first.time, first.event))

    def per_row(self, given: Any, name: str) -> pd.Series:
        """Return the option called `name`, which is a column, a number, or one value a row."""
        if isinstance(given, str):
            return column(self.frame, given)
        if isinstance(given, pd.Series) and not given.index.equals(self.given.index):
            raise DataError(f"`{name}` and the new rows have different indexes.")
        if given is None or np.shape(given) not in ((), (len(self.given),)):
            raise DataError(f"`{name}` takes a number, a column's name, or one value for each row.")
        return pd.Series(given, self.given.index, name=name)[self.valid]


def is_common(landmark: Any) -> bool:
    """Tell one landmark for all rows from a column's name, or one value for each row."""
    return not isinstance(landmark, str) and not np.ndim(landmark)
