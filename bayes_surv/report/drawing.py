"""Turning a plot into SVG that is the same bytes each time."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from bayes_surv.core.process_lock import PROCESS_LOCK
from bayes_surv.plots.style import outside_pyplot

# The ids that matplotlib makes up for clip paths, markers and the like, which it salts at random.
_RANDOM_ID = re.compile(rb'(?:(?<=id=")|(?<=#))\w*?[0-9a-f]{10}(?=[")])')


def as_svg(draw: Callable[[], Any]) -> bytes:
    """Return the one figure that `draw` makes. A user's own style has no effect."""
    file = io.BytesIO()
    # matplotlib's text layout is not safe in two threads at once, whatever the style.
    with PROCESS_LOCK, _default_style(), outside_pyplot() as figures:
        draw()
        (figure,) = figures
        undated = {"Date": None, "Creator": None}
        # A tight box grows to hold a legend of long labels.
        figure.savefig(file, format="svg", metadata=undated, bbox_inches="tight")
    # matplotlib repeats each label in a comment, where a control character would break the XML.
    svg = re.sub(rb"(?s)<!--.*?-->", b"", file.getvalue())
    ids: dict[bytes, int] = {}
    return _RANDOM_ID.sub(lambda found: b"n%d" % ids.setdefault(found[0], len(ids)), svg)


@contextmanager
def _default_style() -> Iterator[None]:
    """Set aside the settings that the user has changed. If there are none, nothing is written."""
    from matplotlib import rcParams, rcParamsDefault

    # Reading the backend would choose one, and neither of these concerns a figure outside pyplot.
    keys = [key for key in rcParamsDefault if key not in ("backend", "interactive")]
    changed: dict[Any, Any] = {
        key: rcParams[key] for key in keys if rcParams[key] != rcParamsDefault[key]
    }
    rcParams.update({key: rcParamsDefault[key] for key in changed})
    try:
        yield
    finally:
        rcParams.update(changed)
