"""The steps of a refinement as a file, which lies beside the run's two fits of that model."""

import json
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bayes_surv.api.fit import Fit
from bayes_surv.core.files import write_atomically
from bayes_surv.workflow.refinement import Refinement

STATED_FIT = ".stated.nc"
STEPS = ".steps.json"


class SavedSteps(NamedTuple):
    """The `table` and `capped` of a `Refinement`."""

    table: pd.DataFrame
    capped: bool


def write_steps(path: Path, refinement: Refinement) -> None:
    """Write the steps, with what identifies the two fits."""
    stored = {
        "fits": [fit.fitted.digest for fit in (refinement.stated, refinement.fit)],
        "table": refinement.table.astype(object)
        .where(refinement.table.notna(), None)
        .to_dict("list"),
        "capped": refinement.capped,
    }
    write_atomically(path, json.dumps(stored).encode())


def read_steps(path: Path, stated: Fit, refined: Fit) -> SavedSteps | None:
    """Return the steps, or None if the file is missing, damaged or about other fits."""
    try:
        stored = json.loads(path.read_bytes())
        numbers = dict.fromkeys(["elpd", "gain", "gain_se", "failed_checks"], float)
        steps = SavedSteps(pd.DataFrame(stored["table"]).astype(numbers), bool(stored["capped"]))
        return steps if stored["fits"] == [fit.fitted.digest for fit in (stated, refined)] else None
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None
