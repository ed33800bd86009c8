"""An intrinsic for strip-mined matrix products of uint8 values, with saturating uint16 sums.

It emits portable LLVM IR, which compiles to the widest vectors that the processor has, if any.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nbdask.kernels.simd import define_intrinsic, emit_bounds_check, emit_broadcast, emit_pointer

#: The columns in a strip. Their uint16 sums occupy half of AVX2's registers.
STRIP_WIDTH = 128

_INT16 = ir.IntType(16)
_BYTE_VECTOR = ir.VectorType(ir.IntType(8), STRIP_WIDTH)
_SUM_VECTOR = ir.VectorType(_INT16, STRIP_WIDTH)


def _emit_llvm_call(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`, overloaded for a vector of sums."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(
        builder.module, function_type, f"llvm.{name}.v{STRIP_WIDTH}i16"
    )
    return builder.call(function, arguments)


def _emit_strip_product(
    builder: Any, strip: Any, terms: Any, term_start: Any, term_end: Any, sums: Any, sum_start: Any
) -> Any:
    int64 = sum_start.type
    max_sum = cgutils.alloca_once_value(builder, _INT16(0))
    are_terms_in_bounds = builder.and_(
        builder.icmp_unsigned("<=", term_start, terms.nitems),
        builder.icmp_unsigned("<=", term_end, terms.nitems),
    )
    are_sums_in_bounds = emit_bounds_check(builder, sums, sum_start, STRIP_WIDTH)
    with builder.if_then(builder.and_(are_terms_in_bounds, are_sums_in_bounds), likely=True):
        initial = builder.load(emit_pointer(builder, sums, sum_start, _SUM_VECTOR), align=2)
        total = cgutils.alloca_once_value(builder, initial)
        max_offset = builder.sub(strip.nitems, int64(STRIP_WIDTH))
        is_strip_empty = builder.icmp_signed("<", max_offset, int64(0))
        term_end = builder.select(is_strip_empty, term_start, term_end)
        with cgutils.for_range(builder, term_end, term_start) as loop:
            term = builder.zext(builder.load(builder.gep(terms.data, [loop.index])), int64)
            offset = builder.lshr(term, int64(8))
            factor = builder.and_(builder.trunc(term, _INT16), _INT16(255))
            # Clamp the offset: a branch here would spill the sums from their registers.
            is_in_bounds = builder.icmp_unsigned("<", offset, max_offset)
            offset = builder.select(is_in_bounds, offset, max_offset)
            row = builder.load(emit_pointer(builder, strip, offset, _BYTE_VECTOR), align=1)
            row = builder.zext(row, _SUM_VECTOR)
            product = builder.mul(row, emit_broadcast(builder, factor, _SUM_VECTOR))
            total_so_far = builder.load(total)
            builder.store(
                _emit_llvm_call(builder, "uadd.sat", _SUM_VECTOR, total_so_far, product), total
            )
        result = builder.load(total)
        builder.store(result, emit_pointer(builder, sums, sum_start, _SUM_VECTOR), align=2)
        builder.store(
            _emit_llvm_call(builder, "vector.reduce.umax", _INT16, builder.load(total)), max_sum
        )
    return builder.load(max_sum)


@intrinsic
def add_strip_product(
    _: Any, strip: Any, terms: Any, term_start: Any, term_end: Any, sums: Any, sum_start: Any
) -> Any:
    """Add a linear combination of a strip's rows to STRIP_WIDTH sums, and return the largest sum.

    Each of the uint32 `terms[term_start:term_end]` packs `offset * 256 + factor`, and contributes
    `sums[sum_start:] += factor * strip[offset:]`. `strip` is flat uint8. `sums` is flat uint16, and
    saturates at 65,535. No memory outside an array is accessed.
    """
    return define_intrinsic(
        types.uint16, _emit_strip_product, strip, terms, term_start, term_end, sums, sum_start
    )
