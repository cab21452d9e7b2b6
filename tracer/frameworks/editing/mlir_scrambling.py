"""Leaves nothing in the text of an MLIR module but its structure and random values.

The text is copied token by token. A string, a float or a tensor is replaced wherever it stands, and
so is an integer in an attribute, unless that attribute is known to be structure.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tracer.formats.stablehlo.values import constant, dtype_of
from tracer.frameworks.editing.cut import Scrambler, word_set
from tracer.ir.constant import Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.wire.mlir.attributes import parse_attribute
from tracer.wire.mlir.elements import is_float, number
from tracer.wire.mlir.scanner import SPACE, STRING, Scanner, unquoted

_NAME = r"[\w$.\-]+"
_KEY_NAME = rf"(?:[A-Za-z_][\w$.]*+|{STRING})"
_NUMBER = r"-?(?:0x[0-9A-Fa-f]+|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)"
_TOKEN = re.compile(
    rf"""(?P<comment>[ \t]*//.*)
    |(?P<dense>(?:dense|dense_resource|sparse|opaque)\s*<)
    |(?P<quantized>!quant\.\w+(?=<))
    |(?P<result>%{_NAME})(?::\d+)?(?=\s*[=,])
    |(?P<dictionary>\{{)(?!{SPACE}[\w.]*(?:return|yield)\s*\}})(?={SPACE}{_KEY_NAME}{SPACE}[=,}}])
    |(?P<op>"[\w.]+"(?=\s*\())
    |(?P<name>[%^]{_NAME}(?:\#\d+)?|@(?:{_NAME}|{STRING})|[\#!]{_NAME})
    |(?P<sizes>(?:tensor|memref|vector)<(?:[\d?*]+x)*)
    |(?P<string>{STRING})
    |(?P<word>[A-Za-z_][\w$.]*)
    |(?P<number>{_NUMBER})(?=\s*:\s*(?P<element>\w+)|)
    |->|>=|<=|(?P<open>[(\[{{<])|(?P<close>[)\]}}>])|\s+?|.""",
    re.X,
)
_ALIAS = re.compile(rf"([#!]{_NAME})\s*=\s*(.*)\n")
_ALIAS_USE = re.compile(rf"{STRING}|[#!]{_NAME}")
_KEY = re.compile(rf"{SPACE},?{SPACE}(?:\}}|({_KEY_NAME})({SPACE}=)?)")
_SCALE = re.compile(r"(\d+\.\d*(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)(?:\s*:\s*-?\d+\b(?!\.))?")
_AS_BYTES = re.compile(r"u?int(8|16|32|64)|float(16|32|64)|complex\d+")

# Attributes whose integers are structure: those of StableHLO, then of the usual custom calls.
_INTEGERS = word_set("""
    algorithm all_gather_dim api_version base_dilations batch_group_count broadcast_dimensions
    broadcast_sizes channel_handle channel_id concat_dimension dimension dimension_numbers
    dimensions dot_dimension_numbers edge_padding_high edge_padding_low exponent_bits
    feature_group_count feature_index fft_length index indices_of_shape_operands interior_padding
    iota_dimension known_expanding_dimensions known_nonexpanding_dimensions lhs_dilate lhs_dilation
    limit_indices mantissa_bits operandSegmentSizes operand_layouts output_operand_aliases pad
    padding permutation replica_groups result_accuracy result_layouts reverse rhs_dilate
    rhs_dilation scatter_dimension scatter_dimension_numbers slice_sizes source_target_pairs
    split_count split_dimension start_indices stride strides version window_dilations
    window_dimensions window_reversal window_strides
""")
_USUAL_SETTINGS = word_set("""
    compute_left compute_right diag k mode reduction_dim reduction_input_size_override side sort
    top_k trans_x uplo
""")
_STRINGS = word_set("""
    approximate call_target_name comparison_direction data_format einsum_config equation fft_type
    fused_activation_function padding sym_name sym_visibility weights_format
""")
_SETTINGS = ("mhlo.attributes", "mhlo.backend_config")  # other dotted names are only remarks
_OPAQUE = (*_SETTINGS, "backend_config", "composite_attributes")


def dense_literal(array: Any, dtype: str) -> str:
    if not array.size:
        return ""
    if _AS_BYTES.fullmatch(dtype) and (array.size > 64 or "int" not in dtype):
        return f'"0x{array.astype(dtype).tobytes().hex().upper()}"'
    if dtype == "bfloat16" and array.ndim == 0:
        return f"0x{int(array.astype('float32').view('uint32')) >> 16:04X}"
    if dtype == "string":
        return str(array.astype(str).tolist()).replace("'", '"')
    # MLIR takes no float without a point, and Python writes small ones as 1e-05.
    plain = array.astype(float) if "float" in dtype else array
    return re.sub(r"(?<![.\d])(\d+)e", r"\1.0e", str(plain.tolist()).lower())


def scrambled(text: str, model: Model, scrambler: Scrambler, ids: Mapping[str, str]) -> str:
    """The scrambled text. `ids` has the traced ids of the constants that the part adds."""
    aliases: dict[str, str] = {}

    def spelled_out(part: str) -> str:
        return _ALIAS_USE.sub(lambda use: aliases.get(use[0], use[0]), part) if aliases else part

    start = 0
    while alias := _ALIAS.match(text, start):
        aliases[alias[1]], start = spelled_out(alias[2]) + "\n" * ("//" in alias[2]), alias.end()
    return _OperationCopier(spelled_out(text[start:]), model, scrambler, ids).copied(None)


class _OperationCopier:
    """Copies MLIR text token by token, and replaces the values that are not structure."""

    def __init__(
        self, text: str, model: Model, scrambler: Scrambler, ids: Mapping[str, str]
    ) -> None:
        self._text, self._position, self._scrambler, self._ids = text, 0, scrambler, ids
        self._op = self._target = self._result = ""  # the last of each that was passed
        self._is_opaque = False  # within the settings of a custom call or a composite
        self._has_rule: dict[str, bool] = {}  # by op
        self._constants = {"stablehlo.constant"}
        graphs = [model.graph, *model.functions.values()]
        for node in (node for graph in graphs for node in graph.nodes):
            graphs += node.bodies()
            if any(one and one.constant for one in node.outputs):
                self._constants.add(node.op)
            is_known = (node.dialect, node.op) in scrambler.known_ops
            self._has_rule[node.op] = is_known or node.op in self._constants

    def copied(self, key: str | None) -> str:
        """Copies the value of the attribute `key`; or if that is None, the rest of the text."""
        pieces, depth = [], 0
        while token := _TOKEN.match(self._text, self._position):
            kind = "number" if token["number"] else token.lastgroup
            if key is not None and not depth and token[0] in ",}":
                break
            depth += (kind in ("open", "sizes")) - (kind == "close")
            self._position = token.end()
            pieces.append(self._replaced(kind, token, key))
        return "".join(pieces)

    def _replaced(self, kind: str | None, token: re.Match[str], key: str | None) -> str:
        text = token[0]
        if kind == "result":
            self._result = self._ids.get(token[kind]) or re.sub(r"^%call\d+_", "%", token[kind])
        elif kind in ("op", "word") and key is None:
            name = text.strip('"')
            self._op = name if "." in name or name in self._has_rule else self._op
        elif kind == "comment":
            return ""
        elif kind == "dictionary":
            return self._dictionary()
        elif kind == "dense":
            return self._dense(token.start(), key)
        elif kind == "quantized":
            scanner = Scanner(self._text, self._position)
            body = scanner.bracketed()
            self._position += len(body) + 2
            return f"{text}<{_SCALE.sub(lambda one: self._float(float(one[1])), body)}>"
        elif kind in ("string", "op"):
            self._target = text.strip('"') if key == "call_target_name" else self._target
            return text if self._is_word(key) else self._blanked(text, '""', key)
        elif kind == "name" and text.startswith("@") and key is None:
            self._target = text[1:]
        elif kind == "number":
            return self._number(text, token["element"] or "", key)
        return text

    def _is_known(self) -> bool:
        return self._has_rule.get(self._op, True)

    def _is_structure(self, key: str | None) -> bool:
        return self._is_known() and not self._is_opaque and (key is None or key in _INTEGERS)

    def _is_word(self, key: str | None) -> bool:
        if self._is_opaque or not self._is_known():
            return False
        if key in (None, "name"):
            return self._op.endswith(("composite", "einsum"))
        return key in _STRINGS or (key, self._target) == ("error_message", "shape_assertion")

    def _blanked(self, old: str, new: str, key: str | None) -> str:
        if old != new:
            self._scrambler.blanked.append(f"{key or 'an attribute'} of {self._op}")
        return new

    def _dictionary(self) -> str:
        entries, was_opaque = [], self._is_opaque
        while (entry := _KEY.match(self._text, self._position)) and entry[1]:
            self._position, key = entry.end(), unquoted(entry[1])
            self._is_opaque = was_opaque or key in _OPAQUE
            noted = len(self._scrambler.blanked)
            value = f" = {self.copied(key).strip()}" if entry[2] else ""
            if "." in key and key not in _SETTINGS:
                del self._scrambler.blanked[noted:]
            else:
                entries.append(entry[1] + value)
        if entry is None:
            raise InputError(f"--random-weights cannot read the attributes of {self._op}")
        self._position, self._is_opaque = entry.end(), was_opaque
        return f"{{{', '.join(entries)}}}"

    def _is_constant(self, key: str | None) -> bool:
        return key in (None, "value") and self._op in self._constants

    def _float(self, value: float) -> str:
        return f"{self._scrambler.number(value):.9e}"

    def _number(self, text: str, element: str, key: str | None) -> str:
        is_real = bool(element and is_float(element)) or not re.fullmatch(r"-?\d+|0x\w+", text)
        value = number(
            text, element if is_real and is_float(element) else "f64" if is_real else "i64"
        )
        if self._is_constant(key):
            dtype = dtype_of(element) or ("float64" if is_real else "int64")
            values = Constant(dtype, (), [value]).read()
            new = self._scrambler.tensor(self._result, dtype, (), values).item()
            return text if values is not None and new == values.item() else str(new)
        if is_real:
            is_kept = key == "epsilon" or value != value or self._scrambler.number(value) == value
            return text if is_kept else self._float(value)
        is_setting = key in _USUAL_SETTINGS and element and self._is_known()
        is_kept = self._is_structure(key) or is_setting or value in (0, 1)
        return text if is_kept else self._blanked(text, "1", key)

    def _dense(self, start: int, key: str | None) -> str:
        scanner = Scanner(self._text, start)
        dense = parse_attribute(scanner)
        old, dtype = constant(dense, {}), dtype_of(dense.type.element)
        # The type is copied like any other text, since it may be quantised.
        self._position = dense.body.end + 1
        is_listing = dtype in ("int64", "int32", "bool") and not self._is_constant(key)
        if is_listing and self._is_structure(key) and dense.kind == "dense":
            return self._text[start : self._position]
        if dtype is None:
            raise InputError(f"--random-weights cannot replace {self._result}, for its type")
        payload = old.load()
        is_splat = isinstance(payload, list | tuple) and len(payload) == 1 and old.size
        values = (Constant(dtype, (), payload or []) if is_splat else old).read()
        name = self._result if self._is_constant(key) else ""
        new = self._scrambler.tensor(name, dtype, old.shape, values)
        if is_splat and values is not None and (new == values).all() and dtype != "string":
            return self._text[start : self._position]
        return f"dense<{dense_literal(new, dtype)}>"
