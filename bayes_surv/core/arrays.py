"""Names for the array types that the layers pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Bools = NDArray[np.bool_]

# A formula is written once and takes `xp`, either `numpy` or `pytensor.tensor`, with its arrays.
type Namespace = Any
type Array = Any
