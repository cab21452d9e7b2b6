"""Tells the text formats apart: by how they open, and for JSON and logs by what they hold."""

from __future__ import annotations

import re

from tracer.formats.detect import kinds
from tracer.formats.detect.kinds import FileKind
from tracer.formats.source import LFS_POINTER, Bytes

# Blank space, and the comments of text protobuf, MLIR and XML. `#loc = ...` is no comment,
# nor is the `#12 0.34` before a line of Docker's log.
_PREAMBLE = rb"(?:\s+|//[^\n]*|#(?![\w.]+ = |\d+ \d)[^\n]*|(?s:<!--.*?-->)|<\?xml[^>]*>)*+"

_GRAPH_FIELDS = (
    rb"node|library|versions|meta_info_def|graph_def|meta_graphs|saved_model_schema_version"
)

# (how the text opens, what it must also hold, kind), first match wins.
RULES = (
    (rb"\Z", None, kinds.EMPTY),
    (re.escape(LFS_POINTER), None, kinds.LFS_POINTER),
    (rb"\{", rb'"format"\s*:\s*"graph-model"', kinds.TFJS),
    (rb"\{", rb'"format"\s*:\s*"layers-model"', kinds.KERAS),
    (rb"\{", rb'"class(?:_n|N)ame"\s*:', kinds.KERAS),
    (rb'"\{\\"', rb'\\"class_name\\"', kinds.KERAS),  # to_json() and then json.dump
    (rb"\{", rb'"(?:modelTopology|model_topology)"\s*:|"node"\s*:\s*\[\s*\{[^{]*"op"', kinds.TFJS),
    (rb'\{\s*"base_code"', rb'"magic"\s*:\s*"pir"', kinds.PADDLE),
    (
        rb"\{",
        rb'"weight_map"\s*:\s*\{\s*"[^"]*"\s*:\s*"[^"]*\.safetensors"',
        kinds.SAFETENSORS_INDEX,
    ),
    (rb"\{", rb'"rootModelIdentifier"', kinds.PACKAGE_MANIFEST),
    (rb"program\(\d", rb"func \w+<", kinds.COREML_COMPILED),
    (rb"\{", rb'"ir_?[vV]ersion"\s*:', kinds.ONNX_TEXT),
    (rb"\[\s*\{", rb'"paths"\s*:', kinds.MANIFEST),
    (rb"(?:<!DOCTYPE\s+|<)[nN]et\b", None, kinds.OPENVINO),
    (rb"(?i:<!doctype html|<html|<head|<body|<script|<title|<meta )", None, kinds.HTML),
    (rb"(?:%b)\s*(?::\s*\d|:?\s*[{<\[])" % _GRAPH_FIELDS, None, kinds.TENSORFLOW),
    (rb"(?:<\s*)?ir_version\s*:", None, kinds.ONNX_TEXT),
    (rb"model_checkpoint_path\s*:", None, kinds.CHECKPOINT),
    (rb"7767517\s", None, kinds.NCNN),
    (rb"version\s+\d+\.\d+\s*;", rb"\bgraph\s+\w+\s*\(", kinds.NNEF),
    (rb"HloModule\s", None, kinds.HLO_TEXT),
    (rb'module\s*(?:[@{]|attributes)|"builtin\.module"|"?func\.func\b', None, kinds.MLIR),
    (rb"[#!][\w.]+ = ", rb"func\.func\b", kinds.MLIR),
    (rb"", rb'func\.func[\s"\\]|func (?:public )?@|= "?(?:stablehlo|mhlo)\.\w', kinds.MLIR_IN_LOG),
    (rb"#loc\d* = loc\(", None, kinds.TRUNCATED),
    (rb"(?:name|input|layers?)\s*[:{]", rb"\blayers?\s*\{", kinds.CAFFE),
    (rb'\{\s*(?:["}]|\Z)|\[\s*[\[\]{"]', None, kinds.OTHER_JSON),
    (rb"<\w", None, kinds.OTHER_XML),
)


def text_kind(text: Bytes) -> FileKind:
    preamble = re.match(_PREAMBLE, text)
    start = preamble.end() if preamble else 0
    if start == len(text) and re.search(rb"\S", text):
        return kinds.OTHER_TEXT
    opening = text[start : start + 256]
    for opens, holds, kind in RULES:
        if re.match(opens, opening) and (holds is None or re.search(holds, text)):
            return kind
    return kinds.OTHER_TEXT
