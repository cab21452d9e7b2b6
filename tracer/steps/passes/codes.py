"""Where ops work on codes, has them work on the real numbers that the codes stand for.

It follows tracer.steps.passes.precision, which takes the quantising off once it meets its inverse.
"""

from __future__ import annotations

from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS
from tracer.meanings.contract import MatMul
from tracer.meanings.elementwise import Cast
from tracer.meanings.indexing import Gather
from tracer.meanings.quantization import Dequantize
from tracer.meanings.window import Conv, Pool
from tracer.steps.passes.precision import stated_coding, undone
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.record import Ref, Step


def _integer_layer(graph: Rewriter, step: Step) -> Ref | None:
    """float(layer(x, codes)) = layer(x, float(codes)), once x holds real numbers"""
    layer, (result,) = graph.maker(step.operands[0]), step.results
    if layer is None or not isinstance(layer.meaning, Conv | MatMul):
        return None
    data, weights, *others = layer.operands
    is_real = data.fact.dtype in FLOATS and result.fact.dtype in FLOATS
    if not is_real or weights in graph.data or not graph.has_one_user(step.operands[0]):
        return None
    floats = graph.emit(Cast("float32"), weights, fact=Fact("float32", weights.fact.shape))
    return graph.emit(layer.meaning, data, floats, *others, fact=result.fact, site=layer.site)


def _picked_codes(graph: Rewriter, step: Step) -> Ref | None:
    """dequantize(pick(codes)) = pick(dequantize(codes)), for a move, a look-up or a maximum"""
    picker, coding = graph.maker(step.operands[0]), stated_coding(graph, step)
    if picker is None or coding is None or step.results[0].fact.dtype not in FLOATS:
        return None
    meaning, (result,) = picker.meaning, step.results
    is_maximum = isinstance(meaning, Pool) and meaning.function == "max" and coding[0] > 0
    is_table = isinstance(meaning, Gather) and picker.operands[0] not in graph.data
    if len(picker.results) > 1 or not (picker.is_move or is_maximum or is_table):
        return None
    codes, *others = picker.operands
    fact = Fact(result.fact.dtype, codes.fact.shape)
    reals = graph.emit(Dequantize(fact.dtype), codes, *step.operands[1:], fact=fact)
    return graph.emit(meaning, reals, *others, fact=result.fact, site=picker.site)


codes = Pass("codes", [(Cast, _integer_layer), (Dequantize, undone), (Dequantize, _picked_codes)])
