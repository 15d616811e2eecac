"""The innermost step of a matrix product: a tile of outputs that stays in vector registers.

LLVM's vectoriser does not find this shape by itself, and a library's call costs more than a compact layer's work.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

# Of the processor that Numba compiles for, which its settings may overrule.
FEATURES = set((codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(","))
# Three vectors for each row, three of weights and one input must fit in AVX-512's 32 registers, or AVX2's 16.
LANES, ROWS = (16, 8) if "+avx512f" in FEATURES else (8, 4)
HAS_VNNI = ("+avx512vnni" if LANES == 16 else "+avxvnni") in FEATURES
MULTIPLIES_BYTES = HAS_VNNI or (LANES == 8 and "+avx2" in FEATURES)
# Without VNNI, two products are first summed in 16 bits, which must hold 2 × 255 × this.
MAX_WEIGHT_LEVEL = 127 if HAS_VNNI else 64
# Those partial sums take the registers of a third vector.
MAX_BYTE_VECTORS = 3 if HAS_VNNI else 2
FLOAT, INDEX, SHORT_INDEX = ir.FloatType(), ir.IntType(64), ir.IntType(32)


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
    row, panel, out, targets, inputs, starts, weights, weight_start, gain, bias, sizes, floor = arguments
    outputs, runs, run, run_stride, panel_stride, depth_stride = cgutils.unpack_tuple(builder, sizes)
    add, times, is_float = builder.add, builder.mul, inputs.type.pointee == FLOAT

    def call(name: str, returned: Any, *values: Any) -> Any:
        kind = ir.FunctionType(returned, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    def vector_at(items: Any, index: Any) -> Any:
        return builder.bitcast(builder.gep(items, [index]), ir.VectorType(items.type.pointee, LANES).as_pointer())

    def load(items: Any, index: Any) -> Any:
        return builder.load(vector_at(items, index), align=4)

    def spread(value: Any) -> Any:
        single = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, INDEX(0))
        return builder.shuffle_vector(single, single, ir.VectorType(SHORT_INDEX, LANES)(None))

    def row_starts(items: Any, offsets: Any) -> list[Any]:
        return [builder.gep(items, [builder.load(builder.gep(offsets, [add(row, INDEX(r))]))]) for r in range(ROWS)]

    def plus_product(total: Any, value: Any, factor: Any) -> Any:
        if total.type.element == FLOAT:
            return call(f"llvm.fmuladd.v{LANES}f32", total.type, value, factor, total)
        if HAS_VNNI:
            return call(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", total.type, total, value, factor)
        shorts, as_bytes = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(ir.IntType(8), 4 * LANES)
        pairs = call("llvm.x86.avx2.pmadd.ub.sw", shorts, *(builder.bitcast(one, as_bytes) for one in (value, factor)))
        return add(total, call("llvm.x86.avx2.pmadd.wd", total.type, pairs, shorts([1] * 2 * LANES)))

    panels = [add(panel, INDEX(v)) for v in range(vectors)]
    sources, columns = row_starts(inputs, starts), [times(one, INDEX(LANES)) for one in panels]
    matrices = [builder.gep(weights, [add(weight_start, times(one, panel_stride))]) for one in panels]
    zero = ir.VectorType(inputs.type.pointee, LANES)(None)
    sums = {place: cgutils.alloca_once_value(builder, zero) for place in product(range(ROWS), range(vectors))}
    with cgutils.for_range(builder, runs) as outer, cgutils.for_range(builder, run) as inner:
        source_index = add(times(outer.index, run_stride), inner.index)
        weight_index = times(add(times(outer.index, run), inner.index), depth_stride)
        factors = [load(start, weight_index) for start in matrices]
        for r, source in enumerate(sources):
            value = spread(builder.load(builder.gep(source, [source_index])))
            for v, factor in enumerate(factors):
                builder.store(plus_product(builder.load(sums[r, v]), value, factor), sums[r, v])
    floors, destinations = spread(floor), row_starts(out, targets)
    gains, biases = ([load(values, column) for column in columns] for values in (gain, bias))
    left = builder.trunc(builder.sub(outputs, columns[-1]), SHORT_INDEX)
    exists = builder.icmp_signed("<", ir.VectorType(SHORT_INDEX, LANES)(list(range(LANES))), spread(left))
    for (r, v), total in sums.items():
        result, place = builder.load(total), vector_at(destinations[r], columns[v])
        result = plus_product(biases[v], result if is_float else builder.sitofp(result, floors.type), gains[v])
        result = builder.select(builder.fcmp_ordered("<", result, floors), floors, result)
        if v < vectors - 1:
            builder.store(result, place, align=4)
        else:
            call(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), result, place, SHORT_INDEX(4), exists)


multiply_1, multiply_2, multiply_3 = map(_tile, (1, 2, 3))
