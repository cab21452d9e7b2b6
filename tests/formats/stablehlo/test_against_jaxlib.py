"""The reader sees the ops, types, operands and constants that jaxlib sees."""

import functools

import numpy as np
import pytest
from jaxlib.mlir import ir

from tests.dialects.stablehlo.programs import PROGRAMS, load, module_text, parsed
from tracer.ir.constant import Constant
from tracer.ir.graph import Graph

CASES = [(name, polymorphic) for name in PROGRAMS for polymorphic in (False, True)]
DTYPES = {"f32": "float32", "i32": "int32", "i64": "int64", "i1": "bool", "ui8": "uint8"}
DTYPES |= {"ui32": "uint32", "ui64": "uint64", "complex<f32>": "complex64"}


@functools.cache
def module(name, polymorphic):
    return parsed(module_text(name, polymorphic))


def theirs(block, numbers):
    numbers.update((value, len(numbers)) for value in block.arguments)
    *operations, last = block.operations
    for op in operations:
        types = [
            (DTYPES[str(t.element_type)], tuple(None if d < 0 else d for d in t.shape))
            for t in (result.type for result in op.results)
        ]
        yield op.operation.name, [numbers[value] for value in op.operands], types
        for region in op.regions:
            yield from theirs(region.blocks[0], numbers)
        numbers.update((value, len(numbers)) for value in op.results)
    yield [numbers[value] for value in last.operands]


def ours(graph, numbers):
    numbers.update((value, len(numbers)) for value in graph.inputs)
    for node in graph.nodes:
        types = [(value.declared.dtype, value.declared.shape) for value in node.outputs]
        name = "func.call" if node.op == "call" else node.op
        yield name, [numbers[value] for value in node.inputs], types
        for body in node.bodies():
            yield from ours(body, numbers)
        numbers.update((value, len(numbers)) for value in node.outputs)
    yield [numbers[value] for value in graph.outputs]


def attributes(graph):
    for node in graph.nodes:
        yield {
            key: item.elements() if isinstance(item, Constant) else item
            for key, item in node.attributes.items()
            if not isinstance(item, Graph) and key != "branches"
        }
        for body in node.bodies():
            yield from attributes(body)


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(("name", "polymorphic"), CASES)
def test_ops_operands_and_types(name, polymorphic, generic):
    truth = module(name, polymorphic)
    model = load(truth.operation.get_asm(print_generic_op_form=generic, enable_debug_info=True))
    functions = [op for op in truth.body.operations if op.operation.name == "func.func"]
    assert list(model.functions) == [function.sym_name.value for function in functions]
    for function, graph in zip(functions, model.functions.values()):
        assert list(ours(graph, {})) == list(theirs(function.regions[0].blocks[0], {}))


@pytest.mark.parametrize(("name", "polymorphic"), CASES)
def test_both_forms_give_the_same_attributes(name, polymorphic):
    print_ = module(name, polymorphic).operation.get_asm
    short, generic = load(print_()), load(print_(print_generic_op_form=True))
    for key, graph in short.functions.items():
        for few, all_ in zip(attributes(graph), attributes(generic.functions[key]), strict=True):
            assert few.items() <= all_.items()
            assert not any(all_[left_out] for left_out in all_.keys() - few.keys())


@pytest.mark.parametrize("count", [1, 6, 150])  # MLIR turns to hexadecimal past 100 elements
@pytest.mark.parametrize(
    ("element", "dtype"),
    [("f16", "f2"), ("f32", "f4"), ("f64", "f8"), ("i8", "i1"), ("ui16", "u2"), ("i1", "?")],
)
def test_constants(element, dtype, count):
    truth = (np.random.default_rng(count).normal(size=count) * 50).astype(int) % 7 * 3
    truth = truth.astype(dtype)
    if truth.dtype.kind == "f":
        truth[0] = -np.inf
    with parsed("module {}").context:
        attribute = ir.DenseElementsAttr.get(truth, signless=element != "ui16")
    assert str(attribute.type) == f"tensor<{count}x{element}>"
    text = str(parsed(f"func.func @main() {{ %0 = stablehlo.constant {attribute}\n return }}"))
    np.testing.assert_array_equal(load(text).graph.nodes[0].outputs[0].constant.read(), truth)


def test_locations_name_the_source_line():
    model = load(module("attention", False).operation.get_asm(enable_debug_info=True))
    product = next(node for node in model.graph.nodes if node.rule == "dot_general")
    assert product.origin.path.endswith("/dot_general")
    assert product.origin.source.startswith("programs.py:")
