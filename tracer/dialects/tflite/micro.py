"""LiteRT Micro's signal library. Its kernels keep the stored sizes, which these formulas give."""

from __future__ import annotations

import re

from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import dialect, size_option
from tracer.steps.record import Ref

# A name in lower case is an option.
_SIGNATURES = {
    "SignalDelay": "... -> ...",
    "SignalEnergy": "N -> N//2",
    "SignalFftAutoScale": "N -> N; ()",
    "SignalFilterBank": "_ -> num_channels",
    "SignalFilterBankLog": "N -> N",
    "SignalFilterBankSpectralSubtraction": "N -> N; N",
    "SignalFilterBankSquareRoot": "N -> N",
    "SignalFramer": "..., N -> ..., N//frame_step, frame_size; ()",
    "SignalIrfft": "..., _ -> ..., fft_length",
    "SignalOverlapAdd": "..., N, _ -> ..., N*frame_step",
    "SignalPCAN": "N -> N",
    "SignalRfft": "..., _ -> ..., 2*(fft_length//2 + 1)",
    "SignalStacker": "N -> N*(stacker_left_context + 1 + stacker_right_context); ()",
    "SignalWindow": "..., N; N -> ..., N",
}


@dialect.op(*_SIGNATURES)
def signal(op: Lowering) -> list[Ref]:
    signature = _SIGNATURES[op.node.op]
    sizes = {name: size_option(op, name) for name in re.findall("[a-z][a-z_]+", signature)}
    if sizes.get("frame_step") == 0:
        op.invalid("its frame_step is 0")
    dtypes = [result_dtype(op), result_dtype(op, 1)]
    return op.shaped(op.node.op, signature, dtypes=dtypes, sizes=sizes, random=True)
