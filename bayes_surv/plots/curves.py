"""Step curves with bands, censoring marks, medians and a table of the numbers at risk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.plots.style import (
    GUIDE,
    axes,
    colour,
    finish,
    labelled,
    line_style,
    literal,
    shade,
    shown,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HATCHES = ("////", "\\\\\\\\", "||||", "----")
_MOST_IN_LEGEND = 28
_ROW_POINTS = 13
_LABEL_WIDTH = 20
# Finer than any print: a curve with more steps than this is drawn to this resolution.
_RESOLUTION = 3000

#: The times and the lower and upper limits of a band's corners.
type _Band = tuple[Floats, Floats, Floats]


@dataclass(frozen=True, eq=False)
class StepLine:
    """A right-continuous curve with its band.

    Attributes
    ----------
    label : str
    time, value, lower, upper : ndarray
    marked : ndarray of bool
        Where to draw a censoring mark.
    style : tuple of int, optional
        The numbers of its colour and its dash; by default it is styled by its position.
    since : ndarray, optional
        Where it is before `time`, the curve takes that step at unknown times between the two.
    """

    label: str
    time: Floats
    value: Floats
    lower: Floats
    upper: Floats
    marked: Bools
    style: tuple[int, int] | None = None
    since: Floats | None = None


def draw_steps(
    curves: Sequence[StepLine],
    ax: Axes | None = None,
    *,
    x_label: str,
    y_label: str,
    bands: bool,
    at_risk: Mapping[str, Callable[[Floats], np.ndarray]],
    medians: Iterable[float] = (),
    probability: bool = False,
    log_time: bool = False,
    ticks: Floats | None = None,
    label: str | None = None,
) -> Axes:
    """Draw step curves, and return the axes.

    Parameters
    ----------
    curves : sequence of StepLine
    ax : matplotlib.axes.Axes, optional
        If it already holds curves, the new ones take the next colours and no numbers at risk.
    x_label, y_label : str
    bands : bool
    at_risk : mapping
        For each row of the table under the axes, the function that counts at the ticks.
    medians : iterable of float
        A time for each curve, to which a guide leads at height 0.5; NaN for none.
    probability : bool
        Show the whole range from 0 to 1.
    log_time : bool
    ticks : ndarray, optional
    label : str, optional
        Goes before each curve's own label.
    """
    lines = sum(wrapped(name, _LABEL_WIDTH).count("\n") + 1 for name in at_risk)
    table_height = 0.4 + lines * _ROW_POINTS / 72 if at_risk else 0
    ax = axes(ax, (6.4, 4.0 + table_height))
    earlier = sum(line.get_drawstyle() == "steps-post" for line in ax.lines)
    if label is not None:
        curves = [replace(c, label=f"{label}: {c.label}" if c.label else label) for c in curves]
    if log_time:
        ax.set_xscale("log")
    for number, curve in enumerate(curves):
        hue, dash = curve.style or (number, None)
        style = line_style(earlier + hue, dash)
        style["label"] = shown(curve.label) or None
        if curve.since is None:
            band = _draw_curve(ax, curve, style, log_time)
        else:
            band = _draw_with_boxes(ax, curve, curve.since, style, earlier + number)
        if bands:
            shade(ax, *band, style["color"])
    for number, median in enumerate(medians, earlier):
        if np.isfinite(median):
            ax.plot([0, median, median], [0.5, 0.5, 0], ":", color=colour(number), linewidth=0.9)

    if probability:
        ax.set_ylim(0, 1.03)
    if not log_time:
        ax.set_ylim(bottom=0, auto=not probability)
        ax.set_xlim(0, max(ax.dataLim.x1, 0) * 1.02 or 1)
    if ticks is not None and len(ticks):
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.set_xlim(right=ticks[-1] * 1.02 or 1)
    if any(curve.label for curve in curves) and len(curves) <= _MOST_IN_LEGEND:
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": 8}
        ax.legend(frameon=False, **(beside if len(curves) > 4 else {}))
    if at_risk and not earlier:
        _draw_at_risk(ax, at_risk)
    return labelled(ax, x_label, y_label)


def shade_between(
    ax: Axes, curves: Sequence[tuple[Floats, Floats]], reference: int, horizon: float
) -> None:
    """Shade the area between each (time, value) curve and the reference, up to `horizon`."""
    for number, curve in enumerate(curves):
        if number != reference:
            pair = curve, curves[reference]
            times = np.unique(np.minimum(np.r_[curve[0], pair[1][0], horizon], horizon))
            if len(times) > _RESOLUTION:
                times = np.linspace(0, horizon, _RESOLUTION)
            one, other = (value[np.searchsorted(time, times, "right") - 1] for time, value in pair)
            shade(ax, times, one, other, colour(number), step="post")
    ax.axvline(horizon, **GUIDE)


def add_caption(ax: Axes, text: str) -> Axes:
    """Write one line above the right end of the axes, and return them."""
    ax.set_title(literal(text), loc="right", fontsize=10)
    return finish(ax)


def _draw_curve(ax: Axes, curve: StepLine, style: dict[str, Any], log_time: bool) -> _Band:
    """Draw a curve with its censoring marks, and return its band."""
    rows = np.flatnonzero(np.isfinite(curve.value) & ((curve.time > 0) | (not log_time)))
    marks = rows[curve.marked[rows]]
    if len(rows) > _RESOLUTION:
        time = curve.time[rows]
        rows = rows[_visible(np.log(time) if log_time else time, curve.value[rows])]
    time = curve.time[rows]
    ax.step(time, curve.value[rows], where="post", **style)
    ax.plot(curve.time[marks], curve.value[marks], "+", color=style["color"], markersize=7)
    # Spelt out as corners, so that the band reaches the time at which its limits end.
    lower, upper = (limit[rows].repeat(2)[:-1] for limit in (curve.lower, curve.upper))
    return time.repeat(2)[1:], lower, upper


def _draw_with_boxes(
    ax: Axes, curve: StepLine, since: Floats, style: dict[str, Any], number: int
) -> _Band:
    """Draw a line where the curve is known and a box around each vague step. Return its band."""
    from matplotlib.collections import PolyCollection

    time, value = curve.time, curve.value
    before, vague = np.append(value[0], value[:-1]), since < time
    x, y = _in_turn(since, since, time), _in_turn(before, np.where(vague, np.nan, value), value)
    ax.step(x, y, where="post", **style)
    corners = np.transpose([[since, time, time, since], [before, before, value, value]])
    hatch = _HATCHES[number % len(_HATCHES)]
    ax.add_collection(
        PolyCollection([*corners[vague]], fc="none", ec=style["color"], linewidth=0.8, hatch=hatch)
    )
    # Across a box, the band spans the limits at both of its ends.
    limits = np.array([curve.lower, curve.upper])
    earlier, both = limits[:, :-1], np.vstack([limits[:, :-1], limits[:, 1:]])
    lower, upper = (
        _in_turn(outermost.reduce(earlier), outermost.reduce(both)).repeat(2)
        for outermost in (np.fmin, np.fmax)
    )
    return _in_turn(since, time).repeat(2)[3:-1], lower, upper


def _in_turn(*arrays: Floats) -> Floats:
    """Return the first value of each array, then the second of each, and so on."""
    return np.column_stack(arrays).ravel()


def _visible(x: Floats, y: Floats) -> Ints:
    """Return the points at which a curve enters a new cell of a fine grid, and its last one."""
    cells = [np.floor((v - v.min()) / (np.ptp(v) or 1) * _RESOLUTION) for v in (x, y)]
    moved = np.diff(cells).any(axis=0)
    return np.flatnonzero(np.r_[True, moved[:-1], True])


def _draw_at_risk(ax: Axes, rows: Mapping[str, Callable[[Floats], np.ndarray]]) -> None:
    """Write the counts under the ticks as annotations, so that any layout keeps them aligned."""
    left, right = ax.get_xlim()
    ticks = np.array([tick for tick in ax.get_xticks() if left <= tick <= right])
    ax.set_xticks(ticks)

    def write(text: str, x: float, coordinates: str, shift: float, row: int, **style: Any) -> None:
        ax.annotate(
            text,
            (x, 0),
            (shift, -42 - _ROW_POINTS * row),
            xycoords=(coordinates, "axes fraction"),
            textcoords="offset points",
            verticalalignment="top",
            fontsize=9,
            **style,
        )

    write("Number at risk", 0, "axes fraction", -8, 0, fontweight="bold")
    row = 1
    for index, (label, count) in enumerate(rows.items()):
        name = shown(label, _LABEL_WIDTH)
        numbers = [f"{number:.0f}" for number in count(ticks)]
        for tick, number in zip(ticks, numbers, strict=True):
            write(number, tick, "data", 0, row, horizontalalignment="center")
        if label:
            gap = -10 - 3 * max(map(len, numbers), default=0)
            write(name, 0, "axes fraction", gap, row, color=colour(index), ha="right")
        row += name.count("\n") + 1
