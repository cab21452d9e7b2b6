"""The table of TensorFlow's ops, which TFJS graph models and TFLite's Flex ops share."""

from tracer.dialects.registry import Dialect

# Attributes that repeat the operands' types or count, or choose among equivalent kernels.
_RESTATED = """
    T N Tidx Tindices Tshape Tpaddings Tperm Tdim Tmultiples Tparams Taxis Tlen TI Index SrcT
    Tblock_shape Tcrops Tnumsegments Tsegmentids Tshift TArgs U index_type num_args num_host_args
    use_cudnn_on_gpu use_locking validate_indices grad_a grad_b grad_x grad_y
"""

dialect = Dialect(irrelevant=_RESTATED.split())
