"""Statistics as plain functions on arrays. docs/statistics.md defines each one.

Seeds lie along the last axis unless a function says otherwise, and NaN is a missing value.
The distributions come from `scipy.special`, which imports in a third of `scipy.stats`'s time.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

ALPHA = 0.05
"""The error rate of every test and interval."""
