"""SciPy's BLAS and LAPACK, called from kernels on blocks inside larger arrays."""

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

# Linked by name, since an address baked into a kernel could not be cached.
for _library, _routines in {"blas": ["sgemm", "dgemm"], "lapack": ["dgetrf", "dgetrs"]}.items():
    for _routine in _routines:
        _pointer = get_cython_function_address(f"scipy.linalg.cython_{_library}", _routine)
        llvmlite.binding.add_symbol(f"fastmanifold_{_routine}", _pointer)


@intrinsic(prefer_literal=True)
def blas(_: Any, routine: Any, arguments: Any) -> Any:
    """Call a routine with its Fortran argument list, as a tuple.

    A one-letter option is given as a string, a matrix as an array that starts at its first entry.
    Fortran reads a C array as its transpose.
    """
    name = routine.literal_value
    real = types.float32 if name.startswith("s") else types.float64

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def by_reference(value: Any, kind: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.StringLiteral):
                return cgutils.alloca_once_value(builder, ir.IntType(8)(ord(kind.literal_value)))
            target = types.int32 if isinstance(kind, types.Integer) else real
            return cgutils.alloca_once_value(builder, context.cast(builder, value, kind, target))

        pairs = zip(cgutils.unpack_tuple(builder, values[1]), arguments, strict=True)
        pointers = [builder.bitcast(by_reference(*pair), cgutils.voidptr_t) for pair in pairs]
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, f"fastmanifold_{name}")
        builder.call(function, pointers)

    return types.void(routine, arguments), generate
