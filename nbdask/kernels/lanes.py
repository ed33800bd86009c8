"""Intrinsics that combine a sparse row with a weight table, with one SIMD lane for each class.

`table` is float32 of shape (features, 2, lanes): each feature's weights, then their prior
variances. A row is its int32 `indices` and float32 `values`; `indices` may be the longer, and the
excess is only prefetched. `lanes` is a tuple whose length is the vector width, because a tuple's
length is known at compile time. No memory outside an array is accessed.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nbdask.kernels.simd import emit_bounds_check, emit_broadcast, emit_pointer, emit_prefetch

#: How many nonzeros ahead the table is prefetched.
PREFETCH_DISTANCE = 32

_INT64 = ir.IntType(64)
# Indices along the table's second axis.
_WEIGHTS = 0
_VARIANCES = 1


def _emit_nonzero_loop(
    builder: Any, vector_type: Any, table: Any, indices: Any, values: Any, should_prefetch: bool
) -> Iterator[tuple[Any, Any]]:
    """Emit a loop over a row's nonzeros.

    Yields (address of the feature's weights, value) once, for the caller to emit the body.
    """
    lane_count = vector_type.count

    def emit_table_offset(entry: Any) -> Any:
        feature = builder.zext(builder.load(builder.gep(indices.data, [entry])), _INT64)
        return builder.mul(feature, _INT64(2 * lane_count))

    with cgutils.for_range(builder, values.nitems) as loop:
        ahead = builder.add(loop.index, _INT64(PREFETCH_DISTANCE))
        if should_prefetch:
            for plane in (_WEIGHTS, _VARIANCES):
                with builder.if_then(emit_bounds_check(builder, indices, ahead, 1), likely=True):
                    offset = builder.add(emit_table_offset(ahead), _INT64(plane * lane_count))
                    emit_prefetch(builder, table, offset)
        with builder.if_then(emit_bounds_check(builder, indices, loop.index, 1), likely=True):
            offset = emit_table_offset(loop.index)
            is_in_bounds = emit_bounds_check(builder, table, offset, 2 * lane_count)
            with builder.if_then(is_in_bounds, likely=True):
                address = emit_pointer(builder, table, offset, vector_type)
                yield address, builder.load(builder.gep(values.data, [loop.index]))


def _define_lane_intrinsic(emit: Callable[..., None], lanes: Any, *array_types: Any) -> Any:
    """Return the (signature, code generator) pair that `@intrinsic` expects.

    `emit` receives the builder, the vector type and the arrays. The last array has one element for
    each lane, and is passed as a pointer to a vector.
    """
    vector_type = ir.VectorType(ir.FloatType(), len(lanes))

    def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        *arrays, vector = (
            context.make_array(array_type)(context, builder, value)
            for array_type, value in zip(array_types, arguments[1:], strict=True)
        )
        is_in_bounds = emit_bounds_check(builder, vector, _INT64(0), vector_type.count)
        with builder.if_then(is_in_bounds, likely=True):
            pointer = builder.bitcast(vector.data, vector_type.as_pointer())
            emit(builder, vector_type, *arrays, pointer)
        return context.get_dummy_value()

    return types.none(lanes, *array_types), generate_code


def _emit_dot_product(
    plane: int, builder: Any, vector_type: Any, table: Any, indices: Any, values: Any, out: Any
) -> None:
    """Emit the product of the values with the weights, or of their squares with the variances."""
    total = cgutils.alloca_once_value(builder, vector_type(None))
    for address, value in _emit_nonzero_loop(
        builder, vector_type, table, indices, values, should_prefetch=plane == _WEIGHTS
    ):
        scalar = builder.fmul(value, value) if plane == _VARIANCES else value
        factor = emit_broadcast(builder, scalar, vector_type)
        row = builder.load(builder.gep(address, [_INT64(plane)]), align=4)
        builder.store(builder.fadd(builder.load(total), builder.fmul(row, factor)), total)
    builder.store(builder.load(total), out, align=4)


def _emit_weight_update(
    builder: Any, vector_type: Any, table: Any, indices: Any, values: Any, steps: Any
) -> None:
    step_vector = builder.load(steps, align=4)
    for address, value in _emit_nonzero_loop(
        builder, vector_type, table, indices, values, should_prefetch=False
    ):
        variances = builder.load(builder.gep(address, [_INT64(_VARIANCES)]), align=4)
        scaled_steps = builder.fmul(step_vector, emit_broadcast(builder, value, vector_type))
        delta = builder.fmul(scaled_steps, variances)
        builder.store(builder.fadd(builder.load(address, align=4), delta), address, align=4)


@intrinsic
def dot_weights(_: Any, lanes: Any, table: Any, indices: Any, values: Any, out: Any) -> Any:
    """Set `out` to the sum over i of `values[i] * table[indices[i], 0]`."""
    emit = partial(_emit_dot_product, _WEIGHTS)
    return _define_lane_intrinsic(emit, lanes, table, indices, values, out)


@intrinsic
def dot_variances(_: Any, lanes: Any, table: Any, indices: Any, values: Any, out: Any) -> Any:
    """Set `out` to the sum over i of `values[i] ** 2 * table[indices[i], 1]`."""
    emit = partial(_emit_dot_product, _VARIANCES)
    return _define_lane_intrinsic(emit, lanes, table, indices, values, out)


@intrinsic
def add_to_weights(_: Any, lanes: Any, table: Any, indices: Any, values: Any, steps: Any) -> Any:
    """Add `values[i] * steps * table[indices[i], 1]` to `table[indices[i], 0]` for each i."""
    return _define_lane_intrinsic(_emit_weight_update, lanes, table, indices, values, steps)
