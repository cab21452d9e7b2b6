"""The reader's tables against TensorFlow's own."""

import re

import tensorflow as tf
from tensorflow.core.framework import types_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2
from tensorflow.python.framework import op_def_registry

from tracer.formats.tensorflow.outputs import builtin_output_args, output_args_of
from tracer.formats.tensorflow.schema import DTYPES, SCHEMA


def test_output_args_are_those_of_the_registry():
    table = builtin_output_args()
    public = [name for name in dir(tf.raw_ops) if not re.search("TPU|XlaSparse|Boosted", name)]
    op_defs = filter(None, map(op_def_registry.get, {*public, *table}))
    for op, args in output_args_of(op_defs).items():
        is_plain = len(args) == 1 and not args[0][1]
        assert table.get(op) == (None if is_plain else args), op


def test_data_types():
    for name, number in types_pb2.DataType.items():
        if number:
            assert SCHEMA.pool.FindEnumTypeByName("DataType").values_by_name[name].number == number
            assert DTYPES[number] == tf.as_dtype(number).base_dtype.name


def test_field_numbers_and_types():
    official = [
        saved_model_pb2.SavedModel,
        tensor_bundle_pb2.BundleHeaderProto,
        tensor_bundle_pb2.BundleEntryProto,
    ]
    pending = [(message.__name__, message.DESCRIPTOR) for message in official]
    seen = set()
    for name, descriptor in pending:
        if name in seen:
            continue
        seen.add(name)
        layout = SCHEMA.layouts[name]
        for number, field in layout.names.items():
            theirs = descriptor.fields_by_name[field]
            ours = SCHEMA[name].DESCRIPTOR.fields_by_name[field]
            assert (theirs.number, theirs.is_repeated) == (number, ours.is_repeated)
            if number in layout.messages:
                pending.append((layout.messages[number], theirs.message_type))
            elif field != "endianness":  # only whether it is set matters
                assert theirs.type == ours.type
    assert seen == set(SCHEMA.layouts)
