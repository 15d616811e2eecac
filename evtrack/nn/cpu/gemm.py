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
FLOAT, INDEX = ir.FloatType(), ir.IntType(64)
VECTOR = ir.VectorType(FLOAT, LANES)


def _tile(vectors: int) -> Any:
    @intrinsic
    def multiply(typing_context: Any, *arguments: Any) -> Any:
        """ROWS rows of `out` from `row` on, in `vectors` panels from `panel` on: max(floor, bias + inputs · panels).

        Output row r reads `runs` runs of `run` floats, `run_stride` apart, from inputs.flat[starts[r]].
        panels: (panels, runs × run, LANES). All arrays are C-contiguous.
        """
        names = "out", "row", "panel", "inputs", "starts", "runs", "run", "run_stride", "panels", "bias", "floor"

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            given = {
                name: context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
                for name, kind, value in zip(
                    names, signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
                )
            }
            _emit(builder, vectors, **given)

        return types.void(types.StarArgTuple.from_types(arguments)), generate

    return multiply


def _emit(
    builder: Any,
    vectors: int,
    *,
    out: Any,
    row: Any,
    panel: Any,
    inputs: Any,
    starts: Any,
    runs: Any,
    run: Any,
    run_stride: Any,
    panels: Any,
    bias: Any,
    floor: Any,
) -> None:
    add, times = builder.add, builder.mul
    fused = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(VECTOR, [VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
    )

    def vector_at(floats: Any, index: Any) -> Any:
        return builder.bitcast(builder.gep(floats, [index]), VECTOR.as_pointer())

    def load(floats: Any, index: Any) -> Any:
        return builder.load(vector_at(floats, index), align=4, typ=VECTOR)

    def spread(value: Any) -> Any:
        single = builder.insert_element(VECTOR(ir.Undefined), value, INDEX(0))
        return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))

    rows = [add(row, INDEX(r)) for r in range(ROWS)]
    columns = [times(add(panel, INDEX(v)), INDEX(LANES)) for v in range(vectors)]
    sources = [builder.gep(inputs.data, [builder.load(builder.gep(starts.data, [r]))]) for r in rows]
    weights = [builder.gep(panels.data, [times(column, times(runs, run))]) for column in columns]
    sums = {
        (r, v): cgutils.alloca_once_value(builder, load(bias.data, columns[v]))
        for r, v in product(range(ROWS), range(vectors))
    }
    with cgutils.for_range(builder, runs) as outer, cgutils.for_range(builder, run) as inner:
        source_index = add(times(outer.index, run_stride), inner.index)
        weight_index = times(add(times(outer.index, run), inner.index), INDEX(LANES))
        factors = [load(panel_start, weight_index) for panel_start in weights]
        for r, source in enumerate(sources):
            value = spread(builder.load(builder.gep(source, [source_index])))
            for v, factor in enumerate(factors):
                builder.store(builder.call(fused, [value, factor, builder.load(sums[r, v])]), sums[r, v])
    floors, width = spread(floor), builder.extract_value(out.shape, 1)
    for (r, v), total in sums.items():
        result = builder.load(total)
        result = builder.select(builder.fcmp_ordered("<", result, floors), floors, result)
        builder.store(result, vector_at(out.data, add(times(rows[r], width), columns[v])), align=4)


multiply_1, multiply_2, multiply_3 = map(_tile, (1, 2, 3))
