"""TensorFlow's ops. Files leave out attributes at their default, so the rules supply those."""

from tracer.dialects.tensorflow import arithmetic, arrays, indexing, layers, windows
from tracer.dialects.tensorflow.table import dialect

__all__ = ["arithmetic", "arrays", "dialect", "indexing", "layers", "windows"]

_RARER = """
    control state.variables state.lists state.tensor_arrays state.tables state.pipelines matrices
    images selections randoms signals segments strings sparse records gradients state.optimizers
    recurrent quantized host tokenizers xla
"""
dialect.later(*[f"{__name__}.{module}" for module in _RARER.split()])
