"""SIMD vectors of `LANE_COUNT` numbers, for use inside kernels.

LLVM vectorizes long loops automatically. These intrinsics are for loops that are too short for
that. They use LLVM's vector type, which it lowers to any processor, and exist only in compiled
code. Two vectors of the same type support `+ - * / & < <=`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANE_COUNT = 16


class VectorType(types.Type):
    """The Numba type of a SIMD vector of `LANE_COUNT` elements of `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorDataModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, LANE_COUNT))


def _make_intrinsic(define_instruction: Callable[..., Any]) -> Any:
    """Make a Numba intrinsic from `define_instruction`.

    That function takes the Numba types of the arguments. It returns the result type and a function
    `emit_ir(context, builder, *arguments)` that generates the LLVM IR.
    """

    def infer_signature(context: Any, *argument_types: Any) -> Any:
        result_type, emit_ir = define_instruction(*argument_types)

        def generate_code(context: Any, builder: Any, signature: Any, packed_arguments: Any) -> Any:
            return emit_ir(context, builder, *cgutils.unpack_tuple(builder, packed_arguments[0]))

        return result_type(types.StarArgTuple(argument_types)), generate_code

    return intrinsic(infer_signature)


def _emit_vector_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, start: Any
) -> Any:
    """Emit a vector pointer to flat index `start` of `array`, with bounds checks if enabled."""
    array = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(LANE_COUNT - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    llvm_type = context.get_value_type(VectorType(array_type.dtype))
    return builder.bitcast(builder.gep(array.data, [start]), llvm_type.as_pointer())


@_make_intrinsic
def load_vector(array_type: Any, start_type: Any) -> Any:
    """Load `LANE_COUNT` elements of a contiguous array, from a 64-bit flat start index."""

    def emit_ir(context: Any, builder: Any, array: Any, start: Any) -> Any:
        pointer = _emit_vector_pointer(context, builder, array_type, array, start)
        return builder.load(pointer, align=1)

    return VectorType(array_type.dtype), emit_ir


@_make_intrinsic
def extract_lane(vector_type: Any, lane_type: Any) -> Any:
    """Return the element of a vector at a lane index."""
    return vector_type.dtype, lambda context, builder, *operands: builder.extract_element(*operands)


@_make_intrinsic
def broadcast_scalar(scalar_type: Any) -> Any:
    """Return a vector with the same scalar in every lane."""

    def emit_ir(context: Any, builder: Any, value: Any) -> Any:
        int32 = ir.IntType(32)
        zeros = ir.VectorType(value.type, LANE_COUNT)(None)
        first_lane_set = builder.insert_element(zeros, value, int32(0))
        return builder.shuffle_vector(first_lane_set, zeros, ir.VectorType(int32, LANE_COUNT)(None))

    return VectorType(scalar_type), emit_ir


@_make_intrinsic
def select_lanes(mask_type: Any, true_type: Any, false_type: Any) -> Any:
    """Select from two vectors by a Boolean mask vector, lane by lane, as `np.where` does."""
    return true_type, lambda context, builder, *arguments: builder.select(*arguments)


@_make_intrinsic
def to_float_vector(vector_type: Any) -> Any:
    """Convert a vector of signed integers to float64."""

    def emit_ir(context: Any, builder: Any, values: Any) -> Any:
        return builder.sitofp(values, ir.VectorType(ir.DoubleType(), LANE_COUNT))

    return VectorType(types.float64), emit_ir


@_make_intrinsic
def reduce_max(vector_type: Any) -> Any:
    """Return the maximum of a vector of floats, none of which is NaN."""

    def emit_ir(context: Any, builder: Any, values: Any) -> Any:
        int32 = ir.IntType(32)
        for distance in (8, 4, 2, 1):
            partner_lanes = [k ^ distance for k in range(LANE_COUNT)]
            permutation = ir.VectorType(int32, LANE_COUNT)(partner_lanes)
            permuted = builder.shuffle_vector(values, values, permutation)
            values = builder.select(builder.fcmp_ordered(">", values, permuted), values, permuted)
        return builder.extract_element(values, int32(0))

    return vector_type.dtype, emit_ir


@_make_intrinsic
def find_first_true(mask_type: Any) -> Any:
    """Return the index of the first true lane of a mask vector, which must have one."""

    def emit_ir(context: Any, builder: Any, mask: Any) -> Any:
        bits = builder.zext(builder.bitcast(mask, ir.IntType(LANE_COUNT)), ir.IntType(64))
        return builder.cttz(bits, cgutils.false_bit)

    return types.int64, emit_ir


@_make_intrinsic
def count_trailing_zeros(integer_type: Any) -> Any:
    """Return the index of the lowest set bit of a nonzero 64-bit integer."""
    return types.int64, lambda context, builder, bits: builder.cttz(bits, cgutils.false_bit)


def _register_operator(
    operation: Callable[..., Any], float_method: str, integer_method: str, *comparison: str
) -> None:
    """Overload the binary `operation` for two vectors of the same type.

    `float_method` and `integer_method` name the methods of `llvmlite.ir.IRBuilder` that implement
    it. `comparison` is the extra first argument that the comparison methods take, such as "<".
    """

    @_make_intrinsic
    def apply_operator(left_type: Any, right_type: Any) -> Any:
        method = float_method if isinstance(left_type.dtype, types.Float) else integer_method

        def emit_ir(context: Any, builder: Any, left: Any, right: Any) -> Any:
            return getattr(builder, method)(*comparison, left, right)

        return VectorType(types.boolean) if comparison else left_type, emit_ir

    @overload(operation, jit_options={"forceinline": True}, strict=False)
    def select_implementation(left: Any, right: Any) -> Any:
        if isinstance(left, VectorType) and left == right:
            return lambda left, right: apply_operator(left, right)
        return None


_register_operator(operator.add, "fadd", "add")
_register_operator(operator.sub, "fsub", "sub")
_register_operator(operator.mul, "fmul", "mul")
_register_operator(operator.truediv, "fdiv", "sdiv")
_register_operator(operator.and_, "", "and_")
_register_operator(operator.le, "fcmp_ordered", "icmp_signed", "<=")
_register_operator(operator.lt, "fcmp_ordered", "icmp_signed", "<")
