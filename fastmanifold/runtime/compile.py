"""The `@kernel` decorator: the whole compile policy.

Kernels are serial and release the GIL; `threads.launch` runs their chunks side by side. That
compiles much faster than `parallel=True` and never starts one of numba's threading layers, which
abort after a fork or under concurrent callers.
"""

from collections.abc import Callable
from typing import Any, TypeVar, overload

import numba
from numba import extending

from fastmanifold.runtime.cache import enable_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate, and pays for no reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
_INLINE_OPTIONS = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, inline: bool) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, inline: bool = False) -> Any:
    """Compile on first call and cache on disk; `inline` marks a piece that only kernels call."""
    if inline:
        return extending.register_jitable(**_INLINE_OPTIONS)
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    enable_cache(dispatcher)
    return dispatcher


def by_type(cases: dict[type, Callable[..., Any]]) -> Callable[[Function], Function]:
    """Make an inline kernel whose body depends on the named tuple class of its first argument.

    The decorated function is the body for all other types. The choice is made while compiling,
    so it costs nothing in a loop and, unlike passing a function, leaves the cache working.
    """

    def decorate(default: Function) -> Function:
        def choose(*arguments: Any) -> Callable[..., Any]:
            return cases.get(getattr(arguments[0], "instance_class", object), default)

        extending.overload(default, jit_options=_INLINE_OPTIONS, strict=False)(choose)
        return default

    return decorate
