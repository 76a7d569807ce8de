"""Refusing work that cannot fit in memory, and allocating arrays for vector loads."""

import ctypes
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from fastmanifold.runtime.types import Array

_ALWAYS_FITS = 32 << 20
_CACHE_LINE = 64
_CGROUP = Path("/sys/fs/cgroup")


def require_memory(size: float, purpose: str, remedy: str) -> None:
    """Raise MemoryError, with the size and the way out, unless `size` bytes are free."""
    if not fits_in_memory(size):
        raise MemoryError(
            f"{purpose} needs {size / 1e9:,.2f} GB, but {available_memory() / 1e9:,.2f} GB "
            f"is available. {remedy}"
        )


def fits_in_memory(size: float) -> bool:
    return size <= _ALWAYS_FITS or size <= available_memory()


def available_memory() -> int:
    """Bytes left under the tightest limit: the machine's, the container's or the process's."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # no such file, or "max"
            room.append(int((_CGROUP / name).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS"):
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            room.append(limit - used.vms)
    return max(0, min(room))


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    return _aligned(np.empty, shape, dtype)


def _aligned(allocate: Callable[..., Array], shape: tuple[int, ...], dtype: Any) -> Array:
    """An array that starts on a cache line: a vector load across two lines costs double."""
    raw = allocate(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _CACHE_LINE
    return np.ndarray(shape, dtype, raw, skip)
