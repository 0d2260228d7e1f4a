"""The guard that a subject's rows all lie in one part of a table that is scored in parts."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Array
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import label_text
from bayes_surv.data.new_rows import has_histories
from bayes_surv.spec.model import Model


def subject_keys(model: Model, frame: pd.DataFrame) -> Array | None:
    """Return a 64-bit hash of each distinct subject, or None if every row stands by itself."""
    if not has_histories(model, frame):
        return None
    labels = column(frame, model.subject).dropna().unique()
    return np.unique(pd.util.hash_array(np.array(list(map(label_text, labels)), object)))


@dataclass
class SeenSubjects:
    """The subjects of the parts so far, in 8 bytes each. `way_out` ends the error's message."""

    way_out: str
    _keys: list[Array] = field(default_factory=list)

    def add(self, keys: Array, part: str) -> None:
        """Take the sorted `keys` of a further part, or raise `DataError` if some are not new."""
        if not len(keys):
            return
        again = sum(
            int((earlier.take(earlier.searchsorted(keys), mode="clip") == keys).sum())
            for earlier in self._keys
        )
        if again:
            raise DataError(
                f"{part} has {again:,} subjects who also have rows before it, and a prediction "
                f"needs all of a subject's rows together. {self.way_out}"
            )
        self._keys.append(keys)
        # Merging runs of like length keeps them few.
        while len(self._keys) > 1 and len(self._keys[-2]) <= 2 * len(self._keys[-1]):
            self._keys[-2:] = [np.sort(np.concatenate(self._keys[-2:]))]
