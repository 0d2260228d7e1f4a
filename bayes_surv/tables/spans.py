"""Cut spans of follow-up where a value changes, and join those that hold the same values.

Values are held as codes, and -1 means that there is none yet.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints, is_first, is_last
from bayes_surv.core.histories import same_time


class Spans(NamedTuple):
    """Intervals (start, stop], in order of subject and time, with each variable's code."""

    subject: Ints
    start: Floats
    stop: Floats
    codes: dict[str, Ints]


class Variable(NamedTuple):
    """One variable's changes: in which span, when, and to which code of its `values`.

    A change before its span's start holds from that start. Of those that tie, the last holds.
    Until the first, the code is `initial`.
    """

    span: Ints
    time: Floats
    code: Ints
    values: pd.Index
    initial: int = -1


def acts(spans: Spans, span: Ints, time: Floats) -> Bools:
    """Tell which changes come in time to act in their span, also in one that is (0, 0]."""
    return (time < spans.stop[span]) | (time <= spans.start[span])


def cut(spans: Spans, variables: Mapping[str, Variable]) -> Spans:
    """Return `spans` with the new `variables`, each constant in every span."""
    pieces = [pd.DataFrame({"span": np.arange(len(spans.start)), "time": spans.start})]
    changes = {}
    for name, (span, time, code, *_) in variables.items():
        start = spans.start[span]
        changes[name] = pd.DataFrame({"span": span, "time": np.maximum(time, start), "code": code})
        pieces.append(changes[name].loc[(time > start) & (time < spans.stop[span]), :"time"])
    cuts = pd.concat(pieces).drop_duplicates().sort_values("time", kind="stable")
    parent = cuts["span"].to_numpy()
    order = np.argsort(parent, kind="stable")
    parent = parent[order]
    codes = {name: earlier[parent] for name, earlier in spans.codes.items()}
    for name, steps in changes.items():
        held = pd.merge_asof(cuts, steps.sort_values("time", kind="stable"), on="time", by="span")
        codes[name] = held["code"].fillna(variables[name].initial).to_numpy(np.intp)[order]
    start = cuts["time"].to_numpy()[order]
    stop = np.where(is_last(parent), spans.stop[parent], np.roll(start, -1))
    return _joined(_without_slivers(Spans(spans.subject[parent], start, stop, codes)))


def _without_slivers(spans: Spans) -> Spans:
    """Remove the spans that are as short as rounding error, which a model would take as empty."""
    lasting = ~same_time(spans.start, spans.stop)
    has_none = np.bincount(spans.subject, lasting)[spans.subject] == 0
    return _keep(spans, lasting | (has_none & is_first(spans.subject)))


def _joined(spans: Spans) -> Spans:
    differs = is_first(spans.subject)
    for codes in spans.codes.values():
        differs |= codes != np.roll(codes, 1)
    return _keep(spans, differs)


def _keep(spans: Spans, kept: Bools) -> Spans:
    """Keep some spans of every subject. Each lasts until the next, so no value acts earlier."""
    subject = spans.subject[kept]
    start = spans.start[kept]
    start[is_first(subject)] = spans.start[is_first(spans.subject)]
    stop = np.roll(start, -1)
    stop[is_last(subject)] = spans.stop[is_last(spans.subject)]
    return Spans(subject, start, stop, {name: codes[kept] for name, codes in spans.codes.items()})
