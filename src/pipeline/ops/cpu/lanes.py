"""Eight float32 lanes as a Numba value, so that a kernel reads as scalar code and compiles to SIMD.

LLVM lowers the vectors to whatever the processor has. Arrays are addressed by flat offset, unchecked.
Numba has no 16-bit floats, so they travel as their bits: bfloat16 as uint16, and float16 as int16.
"""

import operator
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pipeline.geometry.compiled import inline
from pipeline.kernel_cache import cached_njit
from pipeline.records import Array

LANES = 8
LOG2_E = 1.4426950408889634
LN_2 = 0.6931471805599453
EXPONENT_BIAS = 127  # of a float32
MANTISSA_BITS = 23
BFLOAT16_SHIFT = 16  # a bfloat16 is the upper half of a float32
BFLOAT16_HALF_STEP = 0x8000  # added before the lower half is dropped, to round to the nearest

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_SHORT = ir.IntType(16)
_FLOATS = ir.VectorType(_FLOAT, LANES)
_INTS = ir.VectorType(_INT, LANES)
_BITS = {torch.bfloat16: torch.uint16, torch.float16: torch.int16}
_VERSION = zlib.crc32(Path(__file__).read_bytes())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile and cache `function`; its `prange` loops share torch's threads."""
    function.__qualname__ += f"_{_VERSION:x}"  # Numba's cache would not notice an edit to this file
    return cached_njit(function, parallel="prange" in function.__code__.co_names, error_model="numpy")


def raw(tensor: torch.Tensor) -> Array:
    """A tensor's memory, as `load`, `store`, `read` and `write` take it."""
    return tensor.detach().view(_BITS.get(tensor.dtype, tensor.dtype)).numpy()


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = LanesType()
_intrinsic: Any = intrinsic  # as a decorator it drops the first argument, which its stubs do not say


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _shaped(element: Any, like: Any) -> Any:
    return ir.VectorType(element, LANES) if isinstance(like, ir.VectorType) else element


def _integer(value: int, like: Any) -> Any:
    return ir.Constant(_INTS, [value] * LANES) if isinstance(like, ir.VectorType) else _INT(value)


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _loader(result: Any, floats: Any) -> Any:
    def typer(_: Any, array: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            stored = {types.float32: _FLOAT, types.uint16: _SHORT, types.int16: ir.HalfType()}[array.dtype]
            value = builder.load(_address(context, builder, signature, args, _shaped(stored, floats)), align=2)
            if array.dtype == types.uint16:
                bits = builder.shl(builder.zext(value, _shaped(_INT, floats)), _integer(BFLOAT16_SHIFT, floats))
                return builder.bitcast(bits, floats)
            return builder.fpext(value, floats)

        return result(array, types.intp), generate

    return intrinsic(typer)


def _storer(source: Any, floats: Any) -> Any:
    def typer(_: Any, array: Any, offset: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            value = args[2]
            if array.dtype == types.uint16:
                bits = builder.bitcast(value, _shaped(_INT, floats))
                bits = builder.add(bits, _integer(BFLOAT16_HALF_STEP, floats))
                value = builder.trunc(builder.lshr(bits, _integer(BFLOAT16_SHIFT, floats)), _shaped(_SHORT, floats))
            elif array.dtype == types.int16:
                value = builder.fptrunc(value, _shaped(ir.HalfType(), floats))
            builder.store(value, _address(context, builder, signature, args, value.type), align=2)

        return types.void(array, types.intp, source), generate

    return intrinsic(typer)


# LANES values at (array, offset)
load = _loader(_lanes, _FLOATS)
store = _storer(_lanes, _FLOATS)
# One value at (array, offset)
read = _loader(types.float32, _FLOAT)
write = _storer(types.float32, _FLOAT)


@_intrinsic
def splat(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_FLOATS, None), args[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.Constant(_INTS, None))

    return _lanes(types.float32), generate


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def typer(_: Any, a: Any, b: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda context, builder, signature, args: emit(builder, *args)

    return intrinsic(typer)


def _define(python_operator: Any, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    overload(python_operator)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _lanes else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))  # b if either is NaN
at_least = _binary(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">=", a, b), _FLOATS))  # 1 or 0


@_intrinsic
def _split_exponent(_: Any, x: Any) -> Any:
    """The nearest whole number m, and 2 to the m."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rint = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_FLOATS, [_FLOATS]), "llvm.rint.v8f32")
        whole = builder.call(rint, args)
        biased = builder.add(builder.fptosi(whole, _INTS), _integer(EXPONENT_BIAS, _FLOATS))
        power = builder.bitcast(builder.shl(biased, _integer(MANTISSA_BITS, _FLOATS)), _FLOATS)
        return context.make_tuple(builder, signature.return_type, [whole, power])

    return types.UniTuple(_lanes, 2)(_lanes), generate


@inline
def exp(x: Any) -> Any:
    """Within 3e-7, for x up to 88. It never falls below 2^-60, which keeps slow denormals out of later products."""
    x = maximum(splat(-60.0), x * splat(LOG2_E))
    whole, power = _split_exponent(x)
    t = (x - whole) * splat(LN_2)
    series = splat(1 / 24) + t * (splat(1 / 120) + t * splat(1 / 720))
    return power * (splat(1.0) + t * (splat(1.0) + t * (splat(1 / 2) + t * (splat(1 / 6) + t * series))))


@inline
def add_to(array: Array, offset: int, value: Any) -> None:
    store(array, offset, load(array, offset) + value)
