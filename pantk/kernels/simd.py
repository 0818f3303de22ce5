"""Bit and vector operations that numba lacks, as portable LLVM instructions.

Loads honour NUMBA_BOUNDSCHECK, as array indexing does.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

intrinsic: Any = _intrinsic
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def _load_vector(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, lanes: Any
) -> Any:
    """Load an unaligned vector from byte `offset` of a uint8 array."""
    view = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        last = builder.add(offset, I64(lanes.count * lanes.element.width // 8 - 1))
        for index in (offset, last):
            cgutils.do_boundscheck(context, builder, index, view.nitems)
    return builder.load(
        builder.bitcast(builder.gep(view.data, [offset]), lanes.as_pointer()), align=1
    )


def _pack_nonzero_flags(builder: Any, raw: Any, size: int) -> Any:
    """Return one bit for each of the 32 pixels of `size` bytes in `raw`, set if it is nonzero."""
    if size == 3:
        planes = [
            builder.shuffle_vector(raw, raw, ir.VectorType(I32, 32)(list(range(channel, 96, 3))))
            for channel in range(3)
        ]
        pixels = builder.or_(builder.or_(planes[0], planes[1]), planes[2])
    else:
        pixels = builder.bitcast(raw, ir.VectorType(ir.IntType(8 * size), 32))
    flags = builder.icmp_unsigned("!=", pixels, pixels.type(None))
    return builder.zext(builder.bitcast(flags, I32), I64)


def _make_pixel_test(against_previous: bool) -> Any:
    @intrinsic
    def test_pixels(typing: Any, data: Any, offset: Any, size: Any) -> Any:
        if not isinstance(size, types.IntegerLiteral):
            return None
        step = size.literal_value

        def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            lanes = ir.VectorType(I8, 32 * step)
            halves = []
            for half_offset in (0, 32 * step):
                start = builder.add(args[1], I64(half_offset))
                raw = _load_vector(context, builder, data, args[0], start, lanes)
                if against_previous:
                    previous = builder.sub(start, I64(step))
                    raw = builder.xor(
                        raw, _load_vector(context, builder, data, args[0], previous, lanes)
                    )
                halves.append(_pack_nonzero_flags(builder, raw, step))
            return builder.or_(halves[0], builder.shl(halves[1], I64(32)))

        return types.int64(data, types.int64, size), generate_ir

    return test_pixels


# (data, offset, size): a bit for each of the 64 pixels from byte `offset`. `size` is a literal.
flag_nonzero_pixels = _make_pixel_test(against_previous=False)
flag_changed_pixels = _make_pixel_test(against_previous=True)


@intrinsic
def load_uint32(typing: Any, data: Any, offset: Any) -> Any:
    """Load the little-endian uint32 at byte `offset`."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        raw = _load_vector(context, builder, data, args[0], args[1], ir.VectorType(I8, 4))
        return builder.zext(builder.bitcast(raw, I32), I64)

    return types.int64(data, types.int64), generate_ir


@intrinsic
def prefetch(typing: Any, data: Any, offset: Any) -> Any:
    """Prefetch byte `offset` into the CPU cache. It may be out of bounds."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(context.make_array(data)(context, builder, args[0]).data, [args[1]])
        function_type = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, I32(0), I32(3), I32(1)])  # read, high locality, data cache
        return context.get_dummy_value()

    return types.none(data, types.int64), generate_ir


@intrinsic
def count_trailing_zeros(typing: Any, word: Any) -> Any:
    """Return the index of the lowest set bit, or 64 if `word` is 0."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], ir.IntType(1)(0)
    )


@intrinsic
def count_leading_zeros(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctlz(
        args[0], ir.IntType(1)(0)
    )


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def predict_paeth(typing: Any, left: Any, up: Any, up_left: Any) -> Any:
    """PNG's Paeth predictor, on each of four packed bytes."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow, wide = ir.VectorType(I8, 4), ir.VectorType(I16, 4)
        a, b, c = (builder.zext(builder.bitcast(builder.trunc(v, I32), narrow), wide) for v in args)

        def emit_abs(v: Any) -> Any:
            negative = builder.icmp_signed("<", v, wide(None))
            return builder.select(negative, builder.sub(wide(None), v), v)

        from_a, from_b = builder.sub(b, c), builder.sub(a, c)
        to_a, to_b, to_c = map(emit_abs, (from_a, from_b, builder.add(from_a, from_b)))
        use_b = builder.icmp_signed("<=", to_b, to_c)
        use_a = builder.icmp_signed("<=", to_a, builder.select(use_b, to_b, to_c))
        nearest = builder.select(use_a, a, builder.select(use_b, b, c))
        return builder.zext(builder.bitcast(builder.trunc(nearest, narrow), I32), I64)

    return types.int64(types.int64, types.int64, types.int64), generate_ir


@intrinsic
def select_branchless(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional expression that is never compiled to a branch."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        selected = builder.select(*args)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return types.int64(types.boolean, types.int64, types.int64), generate_ir
