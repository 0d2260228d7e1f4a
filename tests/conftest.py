import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder with the outside test sets (`data/`) and R's results (`reference/`)."""
    folder = os.environ.get("BAYES_SURV_SHARED")
    if not folder:
        pytest.skip("BAYES_SURV_SHARED does not name the folder with the outside test sets")
    return Path(folder)


@pytest.fixture(scope="session")
def r_survival(shared):
    return json.loads((shared / "reference" / "r_survival.json").read_text())


@pytest.fixture(scope="session")
def joint_cox(shared):
    return json.loads((shared / "reference" / "joint_cox.json").read_text())


@pytest.fixture(scope="session")
def ovarian(shared):
    import pandas as pd

    return pd.read_csv(shared / "data" / "ovarian.csv")


@pytest.fixture(scope="session")
def small_fit():
    """The default model, sampled once on 240 simulated subjects in 6 centres."""
    import bayes_surv as bs
    from tests.support import model, trial

    return bs.fit(model(), trial().assign(note="kept out"), seed=1, progress=False)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
