"""Compares a private schema with the descriptors that a framework ships."""

from google.protobuf.descriptor import FieldDescriptor as Field


def assert_agrees(schema, name, official, seen=None):
    """Every field that `schema` declares below `name` has the official number, type and label."""
    seen = set() if seen is None else seen
    if (name, official.full_name) in seen:
        return
    seen.add((name, official.full_name))
    layout = schema.layouts[name]
    ours = schema.pool.FindMessageTypeByName(name)
    for number, field_name in layout.names.items():
        field, real = ours.fields_by_number[number], official.fields_by_number[number]
        where = f"{name}.{field_name}"
        assert (field.name, field.is_repeated) == (real.name, real.is_repeated), where
        if number in layout.messages:
            assert_agrees(schema, layout.messages[number], real.message_type, seen)
        elif field.type == Field.TYPE_ENUM:
            for value in field.enum_type.values:
                assert real.enum_type.values_by_name[value.name].number == value.number, where
        else:
            same_wire = {Field.TYPE_ENUM: Field.TYPE_INT32, Field.TYPE_STRING: Field.TYPE_BYTES}
            same_wire[Field.TYPE_MESSAGE] = Field.TYPE_BYTES
            assert field.type in (real.type, same_wire.get(real.type)), where
