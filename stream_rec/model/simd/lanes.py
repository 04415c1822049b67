# mypy: ignore-errors
"""SIMD: sixteen float32s (lanes) as one value in compiled code, with the usual arithmetic.

The model's vectors are short and their length is a setting. Numba's own loops spend longer getting ready for such a
vector than working on it, so vectors are padded with zeros to whole `Lanes`, which LLVM maps to any CPU's registers.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
Lanes = Any

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)


class LanesType(types.Type):
    pass


_LANES = LanesType("Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager, kind):
        super().__init__(manager, kind, _FLOATS)


def _repeat(builder, value, vector_type):
    first = builder.insert_element(vector_type(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _as_lanes(context, builder, value, kind):
    return value if kind == _LANES else _repeat(builder, context.cast(builder, value, kind, types.float32), _FLOATS)


def _address(context, builder, signature, arguments, vector_type):
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector_type.as_pointer())


def _call(builder, name, result, *arguments, **flags):
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v16f32"), arguments, **flags)


@intrinsic
def _load(_typing, vector, at):
    def generate(context, builder, signature, arguments):
        return builder.load(_address(context, builder, signature, arguments, _FLOATS), align=4)

    return _LANES(vector, types.intp), generate


@intrinsic
def _widen(_typing, codes, at):
    def generate(context, builder, signature, arguments):
        address = _address(context, builder, signature, arguments, ir.VectorType(ir.IntType(8), WIDTH))
        return builder.sitofp(builder.load(address, align=1), _FLOATS)

    return _LANES(codes, types.intp), generate


@intrinsic
def _store(_typing, vector, at, lanes):
    def generate(context, builder, signature, arguments):
        value = _as_lanes(context, builder, arguments[2], lanes)
        builder.store(value, _address(context, builder, signature, arguments, _FLOATS), align=4)

    return types.void(vector, types.intp, lanes), generate


@intrinsic
def _matching(_typing, integers, at, wanted, lanes):
    def generate(context, builder, signature, arguments):
        found = builder.load(_address(context, builder, signature, arguments, _INTEGERS), align=4)
        equal = builder.icmp_signed("==", found, _repeat(builder, arguments[2], _INTEGERS))
        return builder.select(equal, _as_lanes(context, builder, arguments[3], lanes), _FLOATS([-0.0] * WIDTH))

    return _LANES(integers, types.intp, types.int32, lanes), generate


def _unary(result, build):
    @intrinsic
    def apply(_typing, value):
        def generate(context, builder, _signature, arguments):
            return build(builder, _as_lanes(context, builder, arguments[0], value))

        return result(value), generate

    return apply


def _binary(build):
    @intrinsic
    def apply(_typing, left, right):
        def generate(context, builder, signature, arguments):
            pairs = zip(arguments, signature.args, strict=True)
            return build(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

        return _LANES(left, right), generate

    return apply


def _define_operator(operations, instruction):
    apply = _binary(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"]))

    def choose(left, right):
        return (lambda left, right: apply(left, right)) if _LANES in (left, right) else None

    for operation in operations:
        overload(operation, jit_options={"forceinline": True})(choose)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv, operator.itruediv), "fdiv")

load: Any = _load
"""load(vector, at): the lanes from `vector[at]` on. The vector's elements must be adjacent."""
widen: Any = _widen
"""widen(int8 vector, at): `load` for small whole numbers."""
store: Any = _store
"""store(vector, at, lanes or number)"""
matching: Any = _matching
"""matching(int32 vector, at, wanted, lanes): `lanes` where the vector holds `wanted`, and 0 elsewhere."""
broadcast: Any = _unary(_LANES, lambda _builder, lanes: lanes)
"""broadcast(number): that number in every lane."""
total: Any = _unary(
    types.float32,
    lambda builder, lanes: _call(
        builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(-0.0), lanes, fastmath=["reassoc"]
    ),
)
smallest: Any = _unary(
    types.float32, lambda builder, lanes: _call(builder, "vector.reduce.fmin", ir.FloatType(), lanes, fastmath=["nnan"])
)
root: Any = _unary(_LANES, lambda builder, lanes: _call(builder, "sqrt", _FLOATS, lanes))
floor: Any = _unary(_LANES, lambda builder, lanes: _call(builder, "floor", _FLOATS, lanes))
from_bits: Any = _unary(_LANES, lambda builder, lanes: builder.bitcast(builder.fptosi(lanes, _INTEGERS), _FLOATS))
"""The floats whose bit patterns are these whole numbers."""
to_bits: Any = _unary(_LANES, lambda builder, lanes: builder.sitofp(builder.bitcast(lanes, _INTEGERS), _FLOATS))
lesser: Any = _binary(lambda builder, left, right: builder.select(builder.fcmp_ordered("<", left, right), left, right))
greater: Any = _binary(lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))
