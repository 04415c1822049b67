"""How the model's code is compiled: `kernel` for what Python calls, and `inline` for what kernels call.

Neither may allocate. That avoids reference counting, which would cost more than their arithmetic.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.types import unliteral

Function = TypeVar("Function", bound=Callable[..., Any])

# NaN and infinity carry meaning here, so the fast-math flags that assume them away stay off.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parents[2]
_COMPILED_FROM = [
    *sorted((_PACKAGE / "model").rglob("*.py")),
    *(_PACKAGE / "contracts" / name for name in ("limits.py", "type_bits.py")),
]
"""The files whose functions or constants a kernel may inline."""
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in _COMPILED_FROM))


def _for_kernels(function: Function, **options: Any) -> Function:
    options |= {"no_cpython_wrapper": True, **_OPTIONS}
    compiled: Any = numba.njit(**options)(function)
    # Numba would compile it again, with all that it calls, for each constant that it is given.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda arguments, named: resolve(tuple(map(unliteral, arguments)), named)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile into each caller. Python cannot call the result."""
    return _for_kernels(function, forceinline=True)


def subroutine(function: Function) -> Function:
    """Like `inline`, but called and not copied, which compiles faster. For large functions that run seldom."""
    return _for_kernels(function)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    # Numba's cache watches only the kernel's own file, and would miss an edit to what it inlines.
    function.__qualname__ += "_" + _SOURCES.hexdigest()[:12]
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the package's folder nor the user's cache folder can be written.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))
