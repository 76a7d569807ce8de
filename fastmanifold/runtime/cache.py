"""The disk cache of compiled kernels: numba's folders and contents, in safer files.

numba's own files miss a change to a callee in another module, raise when truncated, and share an
index that concurrent processes can corrupt. Here each signature has one self-checking file.
"""

import hashlib
import os
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

_DIGEST_BYTES = 32


def enable_cache(dispatcher: Any) -> None:
    """Cache a dispatcher's compilations, unless no folder is writable."""
    function = dispatcher.py_func
    with suppress(RuntimeError):
        store = caching.FunctionCache(function)
        store._cache_file = _SealedFiles(Path(store.cache_path), function.__name__)
        dispatcher._cache = store


class _SealedFiles:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            seal, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            if seal == _seal(payload):
                return pickle.loads(payload)
        return None

    def save(self, key: Any, compiled: Any) -> None:
        payload, path = serialize.dumps(compiled), self._path(key)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):  # a full disk only costs the next process a compilation
            try:
                draft.write_bytes(_seal(payload) + payload)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        signature, processor, _ = key
        variant = repr((signature, processor, numba.config.BOUNDSCHECK, sys.version))
        return self.folder / f"{self.name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}.nbc"


def _seal(payload: bytes) -> bytes:
    """A digest that no longer matches once the file is damaged or any kernel has changed."""
    return hashlib.sha256(_source_digest() + payload).digest()


@cache
def _source_digest() -> bytes:
    runtime = Path(__file__).parent
    sources = [runtime / "compile.py", *sorted((runtime.parent / "kernels").glob("*.py"))]
    content = b"".join(path.read_bytes() for path in sources)
    return hashlib.sha256(numba.__version__.encode() + content).digest()
