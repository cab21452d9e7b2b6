"""Gives an op the name, attributes and result types of its generic form, however it is written."""

from __future__ import annotations

import re
from typing import Any

from msgspec.structs import replace

from tracer.wire.mlir.syntax import Dense, Operation, Type

# The generic names of the short forms' clauses.
_CLAUSES = {
    "broadcast": {"sizes": "broadcast_sizes"},
    "broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "concatenate": {"dim": "dimension"},
    "convolution": {"dim_numbers": "dimension_numbers"},
    "dot": {"precision": "precision_config"},
    "dot_general": {"precision": "precision_config"},
    "dynamic_broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "dynamic_conv": {"dim_numbers": "dimension_numbers"},
    "dynamic_iota": {"dim": "iota_dimension"},
    "dynamic_slice": {"sizes": "slice_sizes"},
    "einsum": {"config": "einsum_config"},
    "fft": {"type": "fft_type", "length": "fft_length"},
    "get_dimension_size": {"dim": "dimension"},
    "iota": {"dim": "iota_dimension"},
    "pad": {"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"},
    "reverse": {"dims": "dimensions"},
    "rng": {"distribution": "rng_distribution"},
    "rng_bit_generator": {"algorithm": "rng_algorithm"},
    "set_dimension_size": {"dim": "dimension"},
    "transpose": {"dims": "permutation"},
    "unary_einsum": {"config": "einsum_config"},
}
# The generic names of a short form's lone words, in order.
_WORDS = {
    "compare": ("comparison_direction", "compare_type"),
    "composite": ("name",),
    "custom_call": ("call_target_name",),
    "func.call": ("callee",),
    "get_tuple_element": ("index",),
    "slice": ("ranges",),
    "arith.cmpi": ("predicate",),
    "arith.cmpf": ("predicate",),
    "cf.assert": ("msg",),
    "shape.const_shape": ("shape",),
    "shape.const_size": ("value",),
    "shape.const_witness": ("passing",),
    "shape.cstr_require": ("msg",),
    "tensor.collapse_shape": ("reassociation",),
    "tensor.concat": ("keyword", "dim"),
    "tensor.expand_shape": ("reassociation", "keyword", "static_output_shape"),
    "tensor.extract_slice": ("static_offsets", "static_sizes", "static_strides"),
}
_WINDOW = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}
_STRUCTS = (
    "dimension_numbers",
    "dot_dimension_numbers",
    "ragged_dot_dimension_numbers",
    "scatter_dimension_numbers",
)
_REGIONS = {
    "all_reduce": ("computation",),
    "collective_reduce": ("computation",),
    "if": ("true_branch", "false_branch"),
    "map": ("computation",),
    "reduce_scatter": ("computation",),
    "scatter": ("update_computation",),
    "scf.if": ("true_branch", "false_branch"),
    "select_and_scatter": ("select", "scatter"),
    "sort": ("comparator",),
    "while": ("cond", "body"),
}
_RENAMED = {
    "call": "func.call",
    "std.call": "func.call",
    "util.call": "func.call",
    "dynamic-slice": "dynamic_slice",
    "dynamic-update-slice": "dynamic_update_slice",
}
# Short forms that state only their operands' types, with the element type of their result.
_IMPLIED = {
    "arith.cmpf": "i1",
    "arith.cmpi": "i1",
    "shape.cstr_broadcastable": "!shape.witness",
    "shape.cstr_eq": "!shape.witness",
    "shape.is_broadcastable": "i1",
    "shape.shape_eq": "i1",
    "tensor.dim": "index",
    "tensor.rank": "index",
}
# Custom calls that only tell the compiler where or how to store their operand.
ANNOTATIONS = {
    "LayoutConstraint",
    "MoveToDevice",
    "MoveToHost",
    "Sharding",
    "annotate_device_placement",
    "mark_tensor",
    "xla.sdy.FuncResultSharding",
}
# Custom calls that are lowered away, and so need no kernel from the runtime.
BUILT_IN_TARGETS = ("shape_assertion", "stablehlo.", "mhlo.", "check.")
_FORMAT = re.compile(r"e(\d+)m(\d+)")


def rule_name(spelled: str) -> str:
    dialect, _, name = spelled.partition(".")
    name = name if dialect in ("stablehlo", "mhlo", "xla_hlo") else spelled
    return _RENAMED.get(name, name)


def region_names(rule: str, count: int) -> tuple[str, ...] | None:
    """The attributes that hold an op's regions; None if they form the list `branches`."""
    if rule in _REGIONS and count <= len(_REGIONS[rule]):
        return _REGIONS[rule]
    return ("body",) if count == 1 and rule != "case" else None


def attributes_of(operation: Operation, rule: str) -> dict[str, Any]:
    attributes = dict(operation.attributes)
    if operation.clauses:
        names = _CLAUSES.get(rule, {})
        attributes.update((names.get(key, key), item) for key, item in operation.clauses.items())
    if operation.words and rule in _WORDS:
        attributes.update(zip(_WORDS[rule], operation.words))
        attributes.pop("keyword", None)
    if attributes:
        _expand_shorthand(attributes, rule)
        _flatten(attributes)
    return attributes


def _expand_shorthand(attributes: dict[str, Any], rule: str) -> None:
    if rule == "slice" and isinstance(ranges := attributes.pop("ranges", None), list):
        for column, key in enumerate(("start_indices", "limit_indices", "strides")):
            attributes[key] = [row[column] if type(row) is tuple else None for row in ranges]
    elif rule == "get_tuple_element" and isinstance(index := attributes.get("index"), list):
        attributes["index"] = index[0] if index else None
    elif rule == "dot_general":
        for kind in ("batching", "contracting"):
            for side, axes in zip(("lhs", "rhs"), _list_chain(attributes.pop(f"{kind}_dims", ()))):
                if axes:
                    attributes[f"{side}_{kind}_dimensions"] = axes
    elif rule == "reduce_precision":
        if found := _FORMAT.fullmatch(str(attributes.pop("format", ""))):
            attributes.update(exponent_bits=int(found[1]), mantissa_bits=int(found[2]))
    elif rule in ("convolution", "dynamic_conv"):
        if isinstance(window := attributes.pop("window", None), dict):
            attributes.update((_WINDOW.get(key, str(key)), item) for key, item in window.items())
        if layouts := _list_chain(attributes.get("dimension_numbers")):
            attributes["dimension_numbers"] = _convolution_axes(layouts)


def _list_chain(value: object) -> tuple[list[Any], ...]:
    return value if type(value) is tuple and all(type(part) is list for part in value) else ()


def _convolution_axes(layouts: tuple[list[Any], ...]) -> dict[str, Any]:
    """Spells out `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`."""
    roles = {"b": "batch", "f": "feature", "i": "input_feature", "o": "output_feature"}
    axes: dict[str, Any] = {}
    for tensor, layout in zip(("input", "kernel", "output"), layouts):
        spatial = sorted((label, axis) for axis, label in enumerate(layout) if type(label) is int)
        axes[f"{tensor}_spatial_dimensions"] = [axis for _, axis in spatial]
        for axis, label in enumerate(layout):
            if isinstance(label, str) and label in roles:
                axes[f"{tensor}_{roles[label]}_dimension"] = axis
    return axes


def _flatten(attributes: dict[str, Any]) -> None:
    for key in _STRUCTS:
        if isinstance(attributes.get(key), dict):
            fields = attributes.pop(key)
            _flatten(fields)
            attributes.update(fields)


def result_types(operation: Operation, rule: str, count: int) -> list[Type]:
    """The types of the results, or none if the form does not state them."""
    if operation.result_types is not None:
        return operation.result_types
    types = operation.types
    if not types:
        return [word.type for word in operation.words if isinstance(word, Dense)][-1:]
    if rule in _IMPLIED:
        return [Type(_IMPLIED[rule], types[0].shape if rule.startswith("arith") else ())]
    if rule == "tensor.extract":
        return [replace(types[0], shape=(), bounds=())]
    return types[-count:]
