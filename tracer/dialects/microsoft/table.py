"""The dialect's table, and the helpers that its rules share.

A fused op is lowered through the rules of the standard ONNX ops that it is made of.
"""

from tracer.dialects.registry import Dialect

dialect = Dialect(irrelevant={"accuracy_level", "chunk_size"})
