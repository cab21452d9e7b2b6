"""Where an op comes from in its author's program, as far as the file tells."""

from __future__ import annotations

from typing import NamedTuple


class Module(NamedTuple):
    """A module, layer or named scope of the source framework."""

    path: str  # from the model's root, such as "model.layers.25.self_attn"
    kind: str = ""  # its class without the package, such as "LlamaAttention"


class Origin(NamedTuple):
    """Any part may be empty, and an origin with no part is false."""

    modules: tuple[Module, ...] = ()  # those that were running, outermost first, without the root
    source: str = ""  # such as "modeling_llama.py:231". It never holds a folder.
    names: tuple[str, ...] = ()  # what the op was called before conversion; several if fused

    @property
    def module(self) -> str:
        return self.modules[-1].path if self.modules else ""

    @property
    def kind(self) -> str:
        return self.modules[-1].kind if self.modules else ""

    @property
    def path(self) -> str:
        """The one name that says best where in the model the op is."""
        return self.modules[-1].path if self.modules else self.names[0] if self.names else ""

    def __bool__(self) -> bool:
        return any(self)

    def __str__(self) -> str:
        path, source = self.path, self.source
        return f"{path} ({source})" if path and source else path or source


NO_ORIGIN = Origin()
