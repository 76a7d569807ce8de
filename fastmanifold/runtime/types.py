"""Type names shared by all layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A dense C-ordered array or a `csr_array`, one point to a row.
Matrix: TypeAlias = Any
#: Whatever users pass as data, before validation.
MatrixLike: TypeAlias = Any
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Verbosity: TypeAlias = bool | int | str
