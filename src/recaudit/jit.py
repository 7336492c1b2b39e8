"""How loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[F], F]:
    """`numba.njit`, which keeps the result on disk only where there is a writable place for it."""

    def decorate(function: F) -> F:
        try:
            return cast(F, numba.njit(cache=True, **options)(function))
        except RuntimeError:
            return cast(F, numba.njit(**options)(function))

    return decorate


vector_kernel = kernel(nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
"""Sums may be reordered, so that they vectorise; infinities keep their meaning."""
