"""How the feature kernels are compiled. The first run on a machine waits for that, so it is kept short.

A kernel allocates nothing: its caller hands it any working space. Numba can then leave out reference
counting, and need not compile NumPy's constructors.
"""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numba import njit

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
# Kernels widen a number before they pass it on, or the callee would be compiled once for each width.
Whole = int | np.int64


def kernel(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    options: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True, "no_rewrites": True}
    return njit(cache=True, nogil=True, error_model="numpy", **options)(function)
