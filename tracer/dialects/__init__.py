"""Rules that lower each format's native ops to meanings. Defaults, versions and quirks live here.

A *dialect* is one family of ops, such as ONNX's or TensorFlow's. Its `table.py` holds the table
of rules and their shared helpers, and its other modules fill that table. Its `__init__.py` imports
the common ops, and names the modules that are imported only when an op has no rule yet.

Start with `lowering.py`, the builder that every rule is given. `idioms/` has the building blocks
that several dialects share.
"""
