"""The dialect's table, and a layer call's arguments, settings and inner layers.

A layer's op name is its class. A function's is ops.Class or tf.function.
"""

from tracer.dialects.registry import Dialect

_WEIGHTS = "kernel bias depthwise pointwise recurrent embeddings alpha beta gamma activity"
_TRAINING = (
    "trainable seed rate noise_shape stddev dropout recurrent_dropout momentum renorm "
    "renorm_clipping renorm_momentum synchronized unit_forget_bias moving_mean_initializer "
    "moving_variance_initializer l1 l2 power_iterations"
)
_BOOKKEEPING = (
    "name dtype args weights function build_config batch_input_shape input_length "
    "implementation unroll use_cudnn flash_attention query_shape key_shape value_shape sparse"
)

dialect = Dialect(
    [
        *[
            f"{weight}_{kind}"
            for weight in _WEIGHTS.split()
            for kind in ("initializer", "regularizer", "constraint")
        ],
        *_TRAINING.split(),
        *_BOOKKEEPING.split(),
    ]
)
