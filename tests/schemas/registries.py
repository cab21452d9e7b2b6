"""The tables of the frameworks that have a registry of ops."""

import re

from tests.schemas.spelling import line, table
from tracer.formats.tensorflow.schema import DTYPES
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.schemas.record import Schema, arity

_ONNX_NAMES = {name.replace("_", ""): name for name in ONNX_DTYPES.values()} | {
    "float": "float32",
    "double": "float64",
    "float4e2m1": "float4_e2m1fn",
    "float6e2m3": "float6_e2m3fn",
    "float6e3m2": "float6_e3m2fn",
    "float8e8m0": "float8_e8m0fnu",
    "seq": "sequence",
    "map": "map",
    "optional": "optional",
}


def onnx_table(domain):
    import onnx
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    specified, loaded = (
        {(one.name, one.since_version): one for one in schemas if one.domain == domain}
        for schemas in (onnx.defs.get_all_schemas_with_history(), get_all_operator_schema())
    )
    lines = []
    for key, schema in (specified | loaded).items():
        flags = ["removed"] * schema.deprecated + ["spec-only"] * (key not in loaded)
        flags += ["runtime-only"] * (bool(specified) and key not in specified)
        lines.append(_onnx_line(schema, flags))
    source = f"onnx {onnx.__version__} and onnxruntime {onnxruntime.__version__}"
    return table(source, max(since for _, since in specified | loaded), lines)


def _onnx_type(text):
    outer, inner = re.match(r"(\w+)\(?(\w*)", text).groups()
    return _ONNX_NAMES[inner if outer.endswith("tensor") else outer]


def _onnx_line(schema, flags):
    types = {
        one.type_param_str: set(map(_onnx_type, one.allowed_type_strs))
        for one in schema.type_constraints
    }

    def ports(formals, least):
        for place, formal in enumerate(formals):
            # The two libraries spell these differently.
            kind = getattr(formal, "type_str", None) or formal.typeStr
            is_uniform = getattr(formal, "is_homogeneous", getattr(formal, "isHomogeneous", None))
            many = ("+" if least > place else "*") * (1 if is_uniform else 2)
            mark = {"Single": "", "Optional": "?", "Variadic": many}[formal.option.name]
            name = formal.name.replace(" ", "_")
            yield f"{name}:{kind if kind in types else _onnx_type(kind)}{mark}"

    attributes = [
        f"{name}:{one.type.name.lower()}{'!' * one.required}"
        for name, one in sorted(schema.attributes.items())
    ]
    inputs, outputs = (
        ports(schema.inputs, schema.min_input),
        ports(schema.outputs, schema.min_output),
    )
    text = line(schema.name, schema.since_version, inputs, outputs, types, attributes, flags)
    assert arity(Schema(text).inputs)[0] <= schema.min_input, text
    return text


def tensorflow_table():
    import tensorflow as tf
    from tensorflow.core.framework.op_def_pb2 import OpList
    from tensorflow.python.client import pywrap_tf_session as session

    ops = OpList.FromString(session.TF_GetBuffer(session.TF_GetAllOpList())).op
    lines = [text for op in ops for text in _tensorflow_lines(op)]
    return table(f"TensorFlow {tf.__version__}", tf.version.GRAPH_DEF_VERSION, lines)


def _tensorflow_lines(op):
    def port(arg):
        if arg.type_list_attr:
            return f"{arg.name}:{arg.type_list_attr}**{arg.type_list_attr}"
        return f"{arg.name}:{arg.type_attr or DTYPES[arg.type]}" + f"*{arg.number_attr}" * bool(
            arg.number_attr
        )

    types = {
        one.name: [DTYPES[code] for code in one.allowed_values.list.type] or None
        for one in op.attr
        if one.type in ("type", "list(type)")
    }
    parts = [*map(port, op.input_arg)], [*map(port, op.output_arg)], types
    attributes = list(map(_tensorflow_attribute, op.attr))
    yield line(op.name, 0, *parts, attributes)
    if op.HasField("deprecation"):
        yield line(op.name, op.deprecation.version, *parts, attributes, ["removed"])


def _tensorflow_attribute(one):
    kind = re.sub(r"list\((\w+)\)", r"\1s", one.type)
    text = f"{one.name}:{kind}{'!' * (not one.HasField('default_value'))}"
    text += f">{one.minimum}" * one.has_minimum
    if kind == "type" and one.default_value.type:
        text += f"~{DTYPES[one.default_value.type]}"
    if allowed := [value.decode() for value in one.allowed_values.list.s]:
        assert not re.search("[ ,|]", "".join(allowed))
        text += "=" + ",".join(allowed)
    return text


def mil_table():
    import coremltools
    from coremltools.converters.mil.mil import types
    from coremltools.converters.mil.mil.input_type import TensorInputType
    from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry

    lines = []
    for op, versions in SSAOpRegistry.core_ops.items():
        firsts = {kind: target for target, kind in sorted(versions.items(), reverse=True)}
        for kind, target in firsts.items():
            ports, variables = [], {}
            for name, port in kind.input_spec.input_types.items():
                if isinstance(port, TensorInputType):
                    shared = port.type_domain_id
                    domain = kind.type_domains[shared] if shared else port.type_domain
                    names = [types.builtin_to_string(one).replace("fp", "float") for one in domain]
                    if shared or len(names) > 1:
                        variables[shared or name] = names
                    if "string" not in names:
                        ports.append(f"{name}:{shared or (name if len(names) > 1 else names[0])}")
            if op == "concat":  # its own inference holds the tuple's members to one type
                ports, variables = [*ports, "values:T"], variables | {"T": None}
            if ports and op != "const":
                lines.append(line(op, _mil_opset(target), ports, (), variables))
    newest = _mil_opset(max(coremltools.target))
    return table(f"coremltools {coremltools.__version__}", newest, lines)


def _mil_opset(target):
    """The N of CoreMLN, which is one less than the file's specification version."""
    return int(target) - 1
