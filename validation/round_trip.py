"""Save a fit again, with and without its data, and check that it loads unchanged."""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import bayes_surv as bs


def main(path: str) -> None:
    """Raise if the fit at `path` does not survive saving and loading."""
    fit = bs.load(path)
    with tempfile.TemporaryDirectory() as folder:
        for include_data in (True, False):
            loaded = bs.load(fit.save(Path(folder, "fit.nc"), include_data))
            pd.testing.assert_frame_equal(loaded.summary().table, fit.summary().table)
    print("The fit was saved and loaded unchanged.")


if __name__ == "__main__":
    main(sys.argv[1])
