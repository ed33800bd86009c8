"""SIMD and bit-manipulation intrinsics for use inside kernels.

They emit portable LLVM IR, which compiles to the widest instructions that the processor has. None
accesses memory outside its array: a load past the end reads zeros, and a store is truncated.

An `@intrinsic` is called without its first parameter, which is numba's typing context. Functions
named `emit_*` run at compile time, and append instructions to an `IRBuilder`.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

#: The bytes in a vector: one for each bit of a uint64 mask.
VECTOR_BYTES = 64
FLOAT64_LANES = VECTOR_BYTES // 8

_INT8 = ir.IntType(8)
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_BYTE_VECTOR = ir.VectorType(_INT8, VECTOR_BYTES)
_FLOAT64_VECTOR = ir.VectorType(ir.DoubleType(), FLOAT64_LANES)


def define_intrinsic(
    return_type: Any, emit: Callable[..., Any], *argument_types: Any
) -> tuple[Any, Any]:
    """Return the (signature, code generator) pair that `@intrinsic` expects.

    `emit` receives the builder, then each array as a numba array struct and each integer as int64.
    """
    parameter_types = [
        argument_type if isinstance(argument_type, types.Array) else types.int64
        for argument_type in argument_types
    ]

    def generate_code(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        arguments = [
            context.make_array(parameter_type)(context, builder, value)
            if isinstance(parameter_type, types.Array)
            else value
            for parameter_type, value in zip(parameter_types, values, strict=True)
        ]
        return emit(builder, *arguments) or context.get_dummy_value()

    return return_type(*parameter_types), generate_code


def emit_bounds_check(builder: Any, array: Any, start: Any, length: int) -> Any:
    """Emit whether `array[start : start + length]` is in bounds.

    This is one comparison once LLVM has hoisted the limit out of the enclosing loop.
    """
    limit = builder.sub(array.nitems, _INT64(length - 1))
    limit = builder.select(builder.icmp_signed(">", limit, _INT64(0)), limit, _INT64(0))
    return builder.icmp_unsigned("<", start, limit)


def emit_pointer(builder: Any, array: Any, index: Any, pointee_type: Any) -> Any:
    """Emit the address of `array[index]`, cast to a pointer to `pointee_type`."""
    return builder.bitcast(builder.gep(array.data, [index]), pointee_type.as_pointer())


def emit_broadcast(builder: Any, scalar: Any, vector_type: Any) -> Any:
    """Emit a vector that has `scalar` in every lane."""
    vector = builder.insert_element(vector_type(None), scalar, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, vector_type.count)(None))


def emit_prefetch(builder: Any, array: Any, index: Any) -> None:
    """Emit a read prefetch of `array[index]` into all cache levels."""
    address = emit_pointer(builder, array, index, _INT8)
    function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])


def _emit_byte_loop(builder: Any, array: Any, start: Any, length: int) -> Iterator[tuple[Any, Any]]:
    """Emit a loop over the in-bounds bytes of `array[start : start + length]`.

    Yields (loop index, address) once, for the caller to emit the body. A call to memcpy instead
    would make the enclosing loops spill their registers.
    """
    with cgutils.for_range(builder, _INT64(length)) as loop:
        position = builder.add(start, loop.index)
        with builder.if_then(builder.icmp_unsigned("<", position, array.nitems)):
            yield loop.index, builder.gep(array.data, [position])


def _emit_load(builder: Any, array: Any, start: Any, value_type: Any, byte_count: int) -> Any:
    """Emit an unaligned load from a byte array, padded with zeros past its end."""
    result = cgutils.alloca_once(builder, value_type)
    is_in_bounds = emit_bounds_check(builder, array, start, byte_count)
    with builder.if_else(is_in_bounds, likely=True) as (fast_path, slow_path):
        with fast_path:
            source = emit_pointer(builder, array, start, value_type)
            builder.store(builder.load(source, align=1), result)
        with slow_path:
            padded = cgutils.alloca_once_value(builder, value_type(None))
            for index, address in _emit_byte_loop(builder, array, start, byte_count):
                target = builder.gep(builder.bitcast(padded, address.type), [index])
                builder.store(builder.load(address), target)
            builder.store(builder.load(padded), result)
    return builder.load(result)


def _emit_vector_load(builder: Any, array: Any, start: Any) -> Any:
    return _emit_load(builder, array, start, _BYTE_VECTOR, VECTOR_BYTES)


def _emit_vector_store(builder: Any, array: Any, start: Any, vector: Any) -> None:
    """Emit an unaligned store into a byte array, truncated at its end."""
    is_in_bounds = emit_bounds_check(builder, array, start, VECTOR_BYTES)
    with builder.if_else(is_in_bounds, likely=True) as (fast_path, slow_path):
        with fast_path:
            builder.store(vector, emit_pointer(builder, array, start, _BYTE_VECTOR), align=1)
        with slow_path:
            for index, address in _emit_byte_loop(builder, array, start, VECTOR_BYTES):
                builder.store(builder.extract_element(vector, index), address)


def _emit_byte_broadcast(builder: Any, byte: Any) -> Any:
    byte = _INT8(byte) if isinstance(byte, int) else builder.trunc(byte, _INT8)
    return emit_broadcast(builder, byte, _BYTE_VECTOR)


def _emit_range_check(builder: Any, vector: Any, low: Any, high: Any) -> Any:
    """Emit `low <= vector <= high` for each lane, as one unsigned comparison."""
    low = _emit_byte_broadcast(builder, low)
    high = _emit_byte_broadcast(builder, high)
    return builder.icmp_unsigned("<=", builder.sub(vector, low), builder.sub(high, low))


@intrinsic
def load_uint64(_: Any, data: Any, start: Any) -> Any:
    """Load `data[start : start + 8]` as a little-endian uint64."""

    def emit(builder: Any, data: Any, start: Any) -> Any:
        return _emit_load(builder, data, start, _INT64, 8)

    return define_intrinsic(types.uint64, emit, data, start)


@intrinsic
def match_range(_: Any, data: Any, start: Any, low: Any, high: Any) -> Any:
    """Return a uint64 mask whose bit i is set if `low <= data[start + i] <= high`."""

    def emit(builder: Any, data: Any, start: Any, low: Any, high: Any) -> Any:
        vector = _emit_vector_load(builder, data, start)
        mask = builder.bitcast(_emit_range_check(builder, vector, low, high), _INT64)
        # Empty inline assembly is an optimisation barrier. LLVM would otherwise combine two masks
        # as vectors of bits, one bit at a time, which is ten times slower.
        return builder.asm(ir.FunctionType(_INT64, [_INT64]), "", "=r,0", [mask], side_effect=False)

    return define_intrinsic(types.uint64, emit, data, start, low, high)


@intrinsic
def copy_vector(_: Any, data: Any, start: Any, out: Any, out_start: Any) -> Any:
    """Copy VECTOR_BYTES bytes from `data[start:]` to `out[out_start:]`."""

    def emit(builder: Any, data: Any, start: Any, out: Any, out_start: Any) -> None:
        _emit_vector_store(builder, out, out_start, _emit_vector_load(builder, data, start))

    return define_intrinsic(types.none, emit, data, start, out, out_start)


@intrinsic
def normalize_vector(
    _: Any, data: Any, start: Any, out: Any, out_start: Any, separator: Any, low: Any, high: Any
) -> Any:
    """Copy VECTOR_BYTES bytes from `data[start:]` to `out[out_start:]`, normalizing ASCII.

    Letters are lowercased. `_` and the other bytes from `low` to `high` are unchanged. Every other
    byte becomes `separator`.
    """

    def emit(
        builder: Any, data: Any, start: Any, out: Any, out_start: Any, fill: Any, *kept_range: Any
    ) -> None:
        vector = _emit_vector_load(builder, data, start)
        lowercase = builder.or_(vector, _emit_byte_broadcast(builder, 0x20))
        is_unchanged = builder.or_(
            _emit_range_check(builder, vector, *kept_range),
            _emit_range_check(builder, vector, ord("_"), ord("_")),
        )
        nonletters = builder.select(is_unchanged, vector, _emit_byte_broadcast(builder, fill))
        is_letter = _emit_range_check(builder, lowercase, ord("a"), ord("z"))
        normalized = builder.select(is_letter, lowercase, nonletters)
        _emit_vector_store(builder, out, out_start, normalized)

    return define_intrinsic(types.none, emit, data, start, out, out_start, separator, low, high)


@intrinsic
def add_scaled_rows(
    _: Any, data: Any, starts: Any, factors: Any, row_count: Any, out: Any, column: Any
) -> Any:
    """Add a linear combination of rows to FLOAT64_LANES elements of `out`.

    Computes `out[column:] += factors[i] * data[starts[i] + column :]` for each i below
    `row_count`, with the sum held in a register. `data` is float32 or float64; `factors` and `out`
    are float64. A vector that is partly out of bounds is skipped.
    """
    is_float32 = data.dtype == types.float32
    row_type = ir.VectorType(ir.FloatType(), FLOAT64_LANES) if is_float32 else _FLOAT64_VECTOR

    def emit(
        builder: Any, data: Any, starts: Any, factors: Any, row_count: Any, out: Any, column: Any
    ) -> None:
        is_count_valid = builder.and_(
            builder.icmp_unsigned("<=", row_count, starts.nitems),
            builder.icmp_unsigned("<=", row_count, factors.nitems),
        )
        is_out_in_bounds = emit_bounds_check(builder, out, column, FLOAT64_LANES)
        with builder.if_then(builder.and_(is_count_valid, is_out_in_bounds), likely=True):
            initial = builder.load(emit_pointer(builder, out, column, _FLOAT64_VECTOR), align=8)
            total = cgutils.alloca_once_value(builder, initial)
            with cgutils.for_range(builder, row_count) as loop:
                row_start = builder.load(builder.gep(starts.data, [loop.index]))
                factor = builder.load(builder.gep(factors.data, [loop.index]))
                start = builder.add(row_start, column)
                is_row_in_bounds = emit_bounds_check(builder, data, start, FLOAT64_LANES)
                with builder.if_then(is_row_in_bounds, likely=True):
                    row = builder.load(emit_pointer(builder, data, start, row_type), align=4)
                    row = builder.fpext(row, _FLOAT64_VECTOR) if is_float32 else row
                    previous = builder.load(total)
                    product = builder.fmul(row, emit_broadcast(builder, factor, _FLOAT64_VECTOR))
                    builder.store(builder.fadd(previous, product), total)
            result = builder.load(total)
            builder.store(result, emit_pointer(builder, out, column, _FLOAT64_VECTOR), align=8)

    return define_intrinsic(types.none, emit, data, starts, factors, row_count, out, column)


@intrinsic
def count_trailing_zeros(_: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if `mask` is 0."""
    return define_intrinsic(
        types.int64, lambda builder, mask: builder.cttz(mask, cgutils.false_bit), mask
    )


@intrinsic
def clear_lowest_bit(_: Any, mask: Any) -> Any:
    """Return `mask` with its lowest set bit cleared."""
    return define_intrinsic(
        types.uint64, lambda builder, mask: builder.and_(mask, builder.sub(mask, _INT64(1))), mask
    )


@intrinsic
def count_set_bits(_: Any, mask: Any) -> Any:
    """Return the population count of `mask`."""
    return define_intrinsic(types.int64, lambda builder, mask: builder.ctpop(mask), mask)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading the element at flat index `index` into the cache. Any index is safe."""
    return define_intrinsic(types.none, emit_prefetch, array, index)
