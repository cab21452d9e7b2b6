"""Writes the table of coremltools from its two registries. `make tables` runs it."""

import operator

import torch
from coremltools.converters.mil.frontend import tensorflow2  # noqa: F401  (it registers its ops)
from coremltools.converters.mil.frontend.tensorflow.tf_op_registry import _TF_OPS_REGISTRY
from coremltools.converters.mil.frontend.torch.torch_op_registry import _TORCH_OPS_REGISTRY
from coremltools.converters.mil.frontend.torch.utils import sanitize_op_kind

from tests.targets import rows

# What freezing, and the passes ahead of the registry, take out of a TensorFlow graph.
_REMOVED = [
    "Assert",
    "AssignVariableOp",
    "Enter",
    "Exit",
    "If",
    "LoopCond",
    "Merge",
    "NextIteration",
    "NoOp",
    "PartitionedCall",
    "ReadVariableOp",
    "ResourceGather",
    "StatefulPartitionedCall",
    "StatelessIf",
    "StatelessWhile",
    "Switch",
    "VarHandleOp",
    "Variable",
    "VariableV2",
    "While",
]
_INLINED = ["higher_order.wrap_with_autocast", "higher_order.wrap_with_set_grad_enabled"]


def is_registered(name):
    return sanitize_op_kind(name) in _TORCH_OPS_REGISTRY.name_to_func_mapping


def converts(overload):
    """`run_decompositions({})` rewrites the ops that may return or change an operand."""
    schema = overload._schema
    may_alias = any(one.alias_info for one in schema.arguments)
    may_alias |= torch.Tag.maybe_aliasing_or_mutating in overload.tags
    if schema.name.endswith("_") and not schema.name.endswith("__"):
        return is_registered(overload.name().replace(schema.name, schema.name[:-1]))
    is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(
        overload.name(), "CompositeImplicitAutograd"
    )
    is_rewritten = is_composite and may_alias and not schema.is_mutable
    return is_rewritten or is_registered(overload.name())


def torch_ops():
    for name in torch._C._dispatch_get_all_op_names():
        space, _, rest = name.partition("::")
        op, _, overload = rest.partition(".")
        overload = overload or "default"
        if space in ("aten", "prims") and converts(
            getattr(getattr(getattr(torch.ops, space), op), overload)
        ):
            yield f"{space}.{op}.{overload}"
    yield from (f"_operator.{name}" for name in operator.__all__ if is_registered(name))
    # These are no aten ops, and the file names them by their packages.
    names = _TORCH_OPS_REGISTRY.name_to_func_mapping
    yield from (
        f"{name.replace('::', '.')}.default" for name in names if "::" in name and "." not in name
    )


def main():
    names = {*torch_ops(), *_INLINED, *_TF_OPS_REGISTRY, *_REMOVED}
    rows.write("coreml", "tests/targets/make_coreml.py", sorted(names))


if __name__ == "__main__":
    main()
