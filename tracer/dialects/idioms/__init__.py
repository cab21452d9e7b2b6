"""Building blocks that several dialects share, such as a fused bias or a strided slice.

Most take the Lowering of the current node, emit a few steps, and return the result. Using them
makes one operation the same steps in every format, which is what lets the diff match them.
"""
