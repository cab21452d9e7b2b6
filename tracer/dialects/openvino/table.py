"""The table of OpenVINO's rules, which the other modules of this package fill."""

from tracer.dialects.registry import Dialect

dialect = Dialect(irrelevant={"PrimitivesPriority", "blobs", "variable_id"})
