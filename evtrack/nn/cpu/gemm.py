"""The innermost step of a matrix product: a tile of outputs that stays in vector registers.

LLVM's vectoriser does not find this shape by itself, and a library's call costs more than a compact layer's work.
"""

from itertools import product
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Three vectors for each row, three of weights and one input must fit in AVX-512's 32 registers, or AVX2's 16.
LANES, ROWS = (16, 8) if binding.get_host_cpu_features().get("avx512f") else (8, 4)
FLOAT, INDEX, SHORT_INDEX = ir.FloatType(), ir.IntType(64), ir.IntType(32)
VECTOR = ir.VectorType(FLOAT, LANES)


def _tile(vectors: int) -> Any:
    @intrinsic
    def multiply(typing_context: Any, *arguments: Any) -> Any:
        """ROWS rows from `row` on, in `vectors` panels from `panel` on. See `dense.multiply` for the rest."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            given = (
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
            )
            _emit(builder, vectors, *given)

        return types.void(types.StarArgTuple.from_types(arguments)), generate

    return multiply


def _emit(builder: Any, vectors: int, *arguments: Any) -> None:
    row, panel, out, targets, inputs, starts, weights, bias, sizes, floor = arguments
    outputs, runs, run, run_stride, panel_stride, depth_stride = cgutils.unpack_tuple(builder, sizes)
    add, times = builder.add, builder.mul

    def call(name: str, returned: Any, *values: Any) -> Any:
        kind = ir.FunctionType(returned, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    def vector_at(floats: Any, index: Any) -> Any:
        return builder.bitcast(builder.gep(floats, [index]), VECTOR.as_pointer())

    def load(floats: Any, index: Any) -> Any:
        return builder.load(vector_at(floats, index), align=4, typ=VECTOR)

    def spread(value: Any) -> Any:
        single = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, INDEX(0))
        return builder.shuffle_vector(single, single, ir.VectorType(SHORT_INDEX, LANES)([0] * LANES))

    def row_starts(floats: Any, offsets: Any) -> list[Any]:
        return [builder.gep(floats, [builder.load(builder.gep(offsets, [add(row, INDEX(r))]))]) for r in range(ROWS)]

    columns = [times(add(panel, INDEX(v)), INDEX(LANES)) for v in range(vectors)]
    sources = row_starts(inputs, starts)
    panels = [builder.gep(weights, [times(add(panel, INDEX(v)), panel_stride)]) for v in range(vectors)]
    sums = {
        (r, v): cgutils.alloca_once_value(builder, load(bias, columns[v]))
        for r, v in product(range(ROWS), range(vectors))
    }
    with cgutils.for_range(builder, runs) as outer, cgutils.for_range(builder, run) as inner:
        source_index = add(times(outer.index, run_stride), inner.index)
        weight_index = times(add(times(outer.index, run), inner.index), depth_stride)
        factors = [load(start, weight_index) for start in panels]
        for r, source in enumerate(sources):
            value = spread(builder.load(builder.gep(source, [source_index])))
            for v, factor in enumerate(factors):
                total = call(f"llvm.fmuladd.v{LANES}f32", VECTOR, value, factor, builder.load(sums[r, v]))
                builder.store(total, sums[r, v])
    floors, destinations = spread(floor), row_starts(out, targets)
    left = builder.trunc(builder.sub(outputs, columns[-1]), SHORT_INDEX)
    exists = builder.icmp_signed("<", ir.VectorType(SHORT_INDEX, LANES)(list(range(LANES))), spread(left))
    for (r, v), total in sums.items():
        result, place = builder.load(total), vector_at(destinations[r], columns[v])
        result = builder.select(builder.fcmp_ordered("<", result, floors), floors, result)
        if v < vectors - 1:
            builder.store(result, place, align=4)
        else:
            call(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), result, place, SHORT_INDEX(4), exists)


multiply_1, multiply_2, multiply_3 = map(_tile, (1, 2, 3))
