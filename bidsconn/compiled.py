"""The one way to compile a hot loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F) -> F:
    """Compile with numba: cached on disk, free of the GIL, and with NumPy's division by zero.

    Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.
    """
    import numba

    compile_ = numba.njit(
        cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
    )
    return compile_(function)
