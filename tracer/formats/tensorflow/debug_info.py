"""Where nodes come from: their names before optimising, and the stacks of a GraphDebugInfo."""

from __future__ import annotations

from functools import cached_property
from itertools import zip_longest
from typing import Any

from tracer.formats.origins import authors_line
from tracer.formats.source import Bytes
from tracer.formats.tensorflow.schema import SCHEMA
from tracer.ir.origin import Origin
from tracer.wire.protobuf import Document, WireError

IN_SAVED_MODEL = "debug/saved_model_debug_info.pb"


class DebugInfo:
    """A GraphDebugInfo, parsed when first used. It is false if empty, and ignored if damaged."""

    def __init__(self, data: Bytes) -> None:
        self._data = data

    def __bool__(self) -> bool:
        return len(self._data) > 0

    def origin(self, node_def: Any, function: str, argument: str) -> Origin:
        """Where a node comes from. `argument` is the name of one of its function's arguments."""
        past = node_def.experimental_debug_info
        names = tuple(dict.fromkeys(past.original_node_names))
        places = zip_longest(past.original_node_names, past.original_func_names, fillvalue="")
        lines = (self._line(*place) for place in ((node_def.name, function), *places) if self)
        line = next(filter(None, lines), "")
        # An argument's line is the one that had the function traced. An op with the same line
        # has none of its own, as in a model that is made of Keras's layers alone.
        is_of_export = line and argument and line == self._line(argument, function)
        return Origin((), "" if is_of_export else line, names)

    @cached_property
    def _info(self) -> Any:
        try:
            return Document(SCHEMA, self._data, len(self._data)).parse("GraphDebugInfo")
        except WireError:
            return SCHEMA["GraphDebugInfo"]()

    def _line(self, name: str, function: str) -> str:
        info, key = self._info, f"{name}@{function}"
        if key in info.name_to_trace_id:
            stack = info.traces_by_id[info.name_to_trace_id[key]]
            frames = (info.frames_by_id[one] for one in reversed(stack.frame_id))
        elif key in info.traces:  # before TensorFlow 2.14, with the innermost frame first
            frames = (frame for frame in info.traces[key].file_line_cols)
        else:
            return ""
        known = range(len(info.files))
        placed = (one for one in frames if one.line and one.file_index in known)
        return authors_line((info.files[one.file_index], one.line) for one in placed)
