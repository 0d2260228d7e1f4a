"""Turning a plot into SVG that is the same bytes each time."""

import io
import re
from collections.abc import Callable
from typing import Any

from bayes_surv.report.blocks import Picture


def picture(name: str, draw: Callable[[], Any], alt: str, caption: str) -> Picture:
    """Return the figure that `draw` makes, and close it. A user's own style has no effect."""
    from matplotlib import pyplot, style

    before, svg = set(pyplot.get_fignums()), io.BytesIO()
    current = pyplot.gcf() if before else None
    with pyplot.ioff(), style.context(["default", {"svg.hashsalt": name}]):
        try:
            draw()
            undated = {"Date": None, "Creator": None}
            # A tight box grows to hold a legend of long labels.
            pyplot.gcf().savefig(svg, format="svg", metadata=undated, bbox_inches="tight")
        finally:
            for number in set(pyplot.get_fignums()) - before:
                pyplot.close(number)
            if current is not None:
                pyplot.figure(current)
    # matplotlib repeats each label in a comment, where a control character would break the XML.
    return Picture(name, alt, caption, re.sub(rb"(?s)<!--.*?-->", b"", svg.getvalue()))
