"""Finds the module or name scope that each part is in, as far as the file tells."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import TypeAlias

from tracer.analyses.outline.parts import BlockPart, Level
from tracer.steps.record import Visit

ScopePath: TypeAlias = tuple[str, ...]

_DEEPEST = 12
_CALL = "\0"  # goes between a function's name and the number of the call


class Scopes:
    """Works out the scope paths of the parts of one model."""

    def __init__(self) -> None:
        self._calls: dict[Visit, ScopePath] = {}
        self._modules = cache(self._split)
        self._first_calls: dict[ScopePath, ScopePath] = {}

    def of_level(self, level: Level, outer: Visit | None) -> list[ScopePath]:
        """The scope of each part. One that lost its name gets what its neighbours share."""
        scopes = [self._of_part(part, outer) for part in level.parts]
        known = {scope[:length] for scope in {*scopes} for length in range(len(scope) + 1)}
        for place, scope in enumerate(scopes):
            first = self._first_calls.get(scope)
            scopes[place] = first if first in known and first else scope
        ahead = [*scopes]
        for place in reversed(range(len(scopes))):
            ahead[place] = ahead[place] or next((ahead[one] for one in level.users[place]), ())
        for place, own in enumerate(scopes):
            for source in level.sources[place]:
                for user in level.users[place][:4] if source >= 0 and scopes[source] != own else ():
                    around = common_prefix([scopes[source], ahead[user]])
                    if len(around) > len(scopes[place]) and around[: len(own)] == own:
                        scopes[place] = around
        return scopes

    def _of_part(self, part: BlockPart, outer: Visit | None) -> ScopePath:
        """A part's scope. For an attention or an MLP, this also names the layers inside it."""
        own = self._of_op(part.anchor, outer) if part.anchor else ()
        if part.kind == "conv" and part.anchor and (modules := part.anchor.node.origin.modules):
            # An exporter that folds a batch norm into a convolution may keep the norm's module.
            return own[:-1] if "BatchNorm" in modules[-1].kind else own
        if part.kind in ("attention", "mlp"):
            layers = [one for one in part.blocks if isinstance(one, BlockPart) and one.has_layer]
            scopes = [self._of_op(one.anchor, outer) if one.anchor else () for one in layers]
            own = common_prefix(scopes) if part.kind == "mlp" else own
            for layer, scope in zip(layers, scopes):
                layer.name = scope_name(scope[len(common_prefix([scope, own])) :])
        return own

    def _of_op(self, visit: Visit, outer: Visit | None) -> ScopePath:
        origin = visit.node.origin
        if origin.modules and not origin.names:
            return self._modules(origin.module)
        scope = (*filter(None, (origin.path or visit.node.name).split("/")[:-1]),)
        if (call := visit.parent) and call is not outer and not (origin.names and scope):
            if call not in self._calls:
                name = f"{call.bodies[0].graph.name}{_CALL}{len(self._calls)}"
                self._calls[call] = (*self._of_op(call, outer), name)
            scope = self._calls[call] + scope
        return scope[:_DEEPEST]

    def _split(self, path: str) -> ScopePath:
        """Splits a module's path at its dots, but keeps an index with its list: "layers.3"."""
        scope = tuple(re.split(r"\.(?!\d)", path, maxsplit=_DEEPEST))
        # TorchScript calls a module "attention_1" when it runs for the second time.
        if again := re.fullmatch(r"(.+)_\d+", scope[-1]):
            self._first_calls[scope] = (*scope[:-1], again[1])
        return scope


def common_prefix(scopes: Iterable[ScopePath]) -> ScopePath:
    scopes = [*scopes]
    low, high = min(scopes, default=()), max(scopes, default=())
    return next((low[:at] for at, pair in enumerate(zip(low, high)) if pair[0] != pair[1]), low)


def scope_name(scope: ScopePath) -> str:
    return ".".join([name.partition(_CALL)[0] for name in scope])
