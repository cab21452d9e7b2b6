"""Output shapes of ONNX's node tests, by trace and by onnx's own inference, as a Markdown table.

    python -m benchmarks.onnx_node_tests

It needs the `test` extra. Both tools get the same models, and neither sees the shapes that a model
stores for its results. Tests that have no tensor among their outputs are left out. A test is exact
if every output has its true shape. It is wrong if a dim, a rank or a dtype is false, or if trace
reports an error. Otherwise it is vague.

The tests feed everything at run time, even axes and a Reshape's target, which real models store as
constants. So two of the three rows first turn inputs of up to 64 elements into constants.
"""

import onnx
from onnx import helper, shape_inference

from tests.dialects.onnx.oracle import traced
from tests.dialects.onnx.test_conformance import all_node_tests, name_the_dims, names_by_verdict

# The NumPy kinds of the small inputs that become constants, and what happens to the other inputs.
ROWS = {
    "as they are": ("", None),
    "small inputs made constants": ("biufcV", None),
    "small integer inputs made constants, and all other input dims symbolic": ("i", name_the_dims),
}


def drop_stored_shapes(graph):
    del graph.value_info[:]
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                drop_stored_shapes(attribute.g)


def tensor_json(info):
    tensor = info.type.tensor_type
    dims = [getattr(dim, dim.WhichOneof("value") or "", None) for dim in tensor.shape.dim]
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name if tensor.elem_type else None
    return {
        "name": info.name,
        "dtype": "string" if dtype == "object" else dtype,
        "shape": dims if tensor.HasField("shape") else None,
    }


def inferred_by_onnx(model):
    """The result of onnx's inference, in the form of trace's JSON document."""
    drop_stored_shapes(model.graph)
    graph = shape_inference.infer_shapes(model, data_prop=True).graph
    inputs, outputs = ([tensor_json(info) for info in end] for end in (graph.input, graph.output))
    return {"inputs": inputs, "outputs": outputs, "diagnostics": []}


def main():
    node_tests, wrong_names = all_node_tests(), {}
    print(f"| the tests of onnx {onnx.__version__} | tool | exact | vague | wrong |")
    print("| --- | --- | --: | --: | --: |")
    for row, (as_constants, loosen) in ROWS.items():
        for tool, infer in (("trace", traced), ("onnx", inferred_by_onnx)):
            names = names_by_verdict(node_tests, as_constants, loosen, infer)
            counts = " | ".join(f"{len(names[kind]):,}" for kind in ("exact", "vague", "wrong"))
            print(f"| {row} | {tool} | {counts} |", flush=True)
            wrong_names[f"{tool}, {row}"] = names["wrong"]
    for title, names in wrong_names.items():
        if names:
            print(f"\nWrong by {title}:", *names)


if __name__ == "__main__":
    main()
