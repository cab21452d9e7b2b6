"""Lets torch.export take a model of transformers, whose cache it cannot see into."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from tracer.frameworks.live import Examples

_SHORT = {"keys": "key", "values": "value", "self_attention_cache": "self"}
_SHORT |= {"cross_attention_cache": "cross", "layers": ""}


def is_from_transformers(live: object) -> bool:
    return any(one.__module__.startswith("transformers.") for one in type(live).__mro__)


def with_plain_ends(live: Any, examples: Examples) -> tuple[Any, Examples, list[str]]:
    """Wraps a model so that it takes each cache as a dict of tensors, and returns a tuple.

    Returns the wrapper, its examples, and a list that gets the names of the outputs when it runs.
    """
    names: list[str] = []

    def forward(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        named = {key: _restored(examples.kwargs[key], one) for key, one in kwargs.items()}
        results = dict(_tensors(live.forward(*map(_restored, examples.args, args), **named)))
        names[:] = results
        return tuple(results.values())

    # Export cannot match dynamic axes to the **kwargs of the model's own signature.
    first = [*inspect.signature(live.forward).parameters][: len(examples.args)]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind) for name in (*first, *examples.kwargs)]
    vars(forward)["__signature__"] = inspect.Signature(parameters)
    stand_in = copy.copy(live)  # it shares the weights and the inner modules
    stand_in.forward = forward
    named = {key: _plain(one) for key, one in examples.kwargs.items()}
    return stand_in, examples._replace(args=tuple(map(_plain, examples.args)), kwargs=named), names


def _is_cache(given: object) -> bool:
    return is_from_transformers(given) and any(
        "Cache" in one.__name__ for one in type(given).__mro__
    )


def _plain(given: Any) -> Any:
    if _is_cache(given):
        return {name: one.detach().contiguous() for name, one in _tensors(given)}
    return {**given} if is_from_transformers(given) and isinstance(given, Mapping) else given


def _restored(example: Any, given: Any) -> Any:
    """A copy of the example's cache around the given tensors. The model then updates that copy."""
    if not _is_cache(example):
        return (
            type(example)(**given)
            if is_from_transformers(example) and type(given) is dict
            else given
        )
    held = _tensors(example, least_rank=0)
    return copy.deepcopy(example, {id(t): given[n] if n in given else t.clone() for n, t in held})


def _tensors(given: Any, path: str = "", least_rank: int = 2) -> Iterator[tuple[str, Any]]:
    """The tensors in a value, with their names. A cache's of lower rank are counters, or empty."""
    parts: Any = ()
    if isinstance(given, import_module("torch").Tensor):
        yield path, given
    elif isinstance(given, Mapping):
        parts = given.items()
    elif isinstance(given, list | tuple):
        parts = enumerate(given)
    elif _is_cache(given):
        own = vars(given).items()
        parts = [(_SHORT.get(k, k), v) for k, v in own if getattr(v, "ndim", 2) >= least_rank]
    for key, part in parts:
        yield from _tensors(part, f"{path}.{key}".strip("."), least_rank)
