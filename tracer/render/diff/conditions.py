"""The sentences for what a "same" depends on. Each can follow "same, if"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tracer.compare import conditions, details
from tracer.compare.conditions import Condition
from tracer.compare.record import Comparison
from tracer.render.diff import attention, control, narrow, sizes, state, storage, usage, weights
from tracer.render.diff.words import port_name
from tracer.steps.finding import Requirement

_Kind = TypeVar("_Kind", bound=Condition)

_FIXED_TEXTS = {
    "long-loops": "they also agree where a loop runs too long to test",
    "mask-values": "masks hold only 0 and 1",
    "masked-query": "no query has all its keys masked",
    "signatures": "no other signature is called (--signature compares each)",
    "dilated-same-pool": "a dilated SAME pool is padded as ONNX specifies, unlike in onnxruntime",
    "topk-ties": "PyTorch's topk meets no tie",
    "whole-quotient": "no quotient in ncnn's remainder or floor division is on a rounding boundary",
    "empty-cache": "the cache is not empty",
    "empty-selection": "they also agree where a size that depends on data is 0",
    "unequal-selections": "they also agree where the sizes that depend on data are not all equal",
    "hidden-threshold": "they also agree at sizes above those that were tested",
    "underflow": "no value that matters is so small that float16 makes it 0",
}


def condition_texts(comparison: Comparison) -> list[str]:
    kinds: dict[str, list[Condition]] = {}
    for condition in comparison.conditions:
        kinds.setdefault(conditions.condition_kind(condition), []).append(condition)
    return list(dict.fromkeys([text for group in kinds.values() for text in _texts(group)]))


def _texts(group: Sequence[Condition]) -> list[str]:
    """The sentences for all the conditions of one kind."""

    def all_like(first: _Kind) -> list[_Kind]:
        return [one for one in group if isinstance(one, type(first))]

    match first := group[0]:
        case str():
            return [_FIXED_TEXTS[first]]
        case conditions.RoundedWeights():
            return [storage.rounded_weights_condition(all_like(first))]
        case conditions.QuantisedActivations():
            return [narrow.quantised_condition(all_like(first))]
        case conditions.CodedPort():
            return storage.coded_port_conditions(all_like(first))
        case conditions.SlightFactor():
            return [weights.slight_factor_condition(all_like(first))]
        case conditions.FloatRange():
            return [*map(narrow.float_range_condition, all_like(first))]
        case conditions.FiniteValues():
            return narrow.finite_conditions(all_like(first))
        case details.LostEpsilon():
            return [*map(narrow.lost_epsilon_condition, all_like(first))]
        case details.LostWholeNumber():
            return [*map(narrow.lost_number_condition, all_like(first))]
        case conditions.UsualMask():
            return attention.mask_conditions(first)
        case conditions.PositionLimit():
            return attention.position_conditions(all_like(first))
        case conditions.UsualBoxes():
            return [*map(control.boxes_condition, all_like(first))]
        case conditions.FlagSetting():
            return [f"after's {control.flag_text(one)}" for one in all_like(first)]
        case conditions.ColourOrder():
            return [*map(usage.colour_condition, all_like(first))]
        case conditions.MovedPorts():
            return [*map(usage.moved_ports_condition, all_like(first))]
        case conditions.LinkedSize():
            return [sizes.linked_sizes_condition(all_like(first))]
        case conditions.RefusedSizes():
            return sizes.refused_sizes_conditions(all_like(first))
        case conditions.UntestedSizes():
            return [
                f"they also agree at {sizes.sizes_text(first.sizes)}, which is too large to test"
            ]
        case Requirement():
            return sizes.requirement_conditions(all_like(first))
        case conditions.StateFeedback():
            return state.feedback_conditions(all_like(first))
        case conditions.BeamOrder():
            return [f"{port_name(one.input)} is 0, 1, 2 and so on" for one in all_like(first)]
        case conditions.LoneState():
            return state.lone_state_conditions(all_like(first))
