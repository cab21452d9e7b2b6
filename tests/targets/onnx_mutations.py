"""ONNX's node tests, each with one shape, constant or attribute changed to an unusual one."""

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from tests.targets import onnx_cases

_MOST_ELEMENTS = 3000
_ATTRIBUTES = {
    AttributeProto.FLOAT: [-1.0, 0.0],
    AttributeProto.INT: [-9, -1, 0, 1, 2, 9],
    AttributeProto.STRING: ["unknown"],
    AttributeProto.STRINGS: [["unknown"]],
}


def mutated_cases(opset):
    """(name, bytes, feeds) for each change."""
    done = set()
    for _, original, inputs in onnx_cases.node_tests():
        [node, *others] = original.graph.node
        are_tensors = all(isinstance(one, np.ndarray | np.generic) for one in inputs)
        if (
            others
            or node.domain
            or not are_tensors
            or any(one.HasField("g") for one in node.attribute)
        ):
            continue
        kind = node.op_type, len(inputs), *sorted(one.name for one in node.attribute)
        if kind in done or sum(one.size for one in inputs) > _MOST_ELEMENTS:
            continue
        model, feeds = onnx_cases.with_feeds(original, inputs)
        if onnx_cases.at_most(model, opset):
            done.add(kind)
            for output in model.graph.output:
                output.ClearField("type")
            for label, copy, fed in [
                *_other_inputs(model, feeds),
                *_other_attributes(model, feeds),
            ]:
                if (name := f"{node.op_type} {label}") not in done:
                    done.add(name)
                    yield name, copy.SerializeToString(), fed


def _copy(model):
    return onnx.ModelProto.FromString(model.SerializeToString())


def _other_shapes(array):
    flat, row = array.reshape(-1), np.atleast_1d(array)
    longer = np.concatenate([row, row[..., :1]], -1)
    arrays = [array[None], array[..., None], flat[0, ...], flat[:1], flat, longer, row[..., :0]]
    return {str(one.shape): one for one in arrays if one.shape != array.shape}


def _other_inputs(model, feeds):
    stored = {one.name: numpy_helper.to_array(one) for one in model.graph.initializer}
    for place, name in enumerate(model.graph.node[0].input):
        array = np.asarray({**feeds, **stored}.get(name, []))
        changes = _other_shapes(array) if array.size else {}
        if name in stored and array.dtype.kind in "if":
            changes |= {f"all {one}": np.full_like(array, one) for one in (-9, -1, 0, 1, 9)}
        for label, changed in changes.items():
            copy = _copy(model)
            [entry] = [
                one for one in (*copy.graph.input, *copy.graph.initializer) if one.name == name
            ]
            if name in stored:
                entry.CopyFrom(numpy_helper.from_array(changed, name))
            else:
                dtype = entry.type.tensor_type.elem_type
                entry.CopyFrom(helper.make_tensor_value_info(name, dtype, changed.shape))
            yield (
                f"input {place} {label}",
                copy,
                feeds if name in stored else feeds | {name: changed},
            )


def _other_attributes(model, feeds):
    node = model.graph.node[0]
    lists = {one.name: list(one.ints) for one in node.attribute if one.ints}
    schema = onnx.defs.get_schema(node.op_type, model.opset_import[0].version)
    for name, attribute in schema.attributes.items():
        values = _ATTRIBUTES.get(int(attribute.type), [])
        if items := lists.get(name):
            values = [[*items, 1], *[[one] * len(items) for one in (-1, 0, 1, 9)]]
        for value in values:
            copy = _copy(model)
            changed = copy.graph.node[0].attribute
            del changed[:]
            changed.extend(one for one in node.attribute if one.name != name)
            changed.append(helper.make_attribute(name, value))
            yield f"{name}={value}", copy, feeds
