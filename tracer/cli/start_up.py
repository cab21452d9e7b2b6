"""Keeps two libraries from loading modules that we never use: a sixth of a small model's trace.

Only the command does this. The Python API leaves its caller's imports alone.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec


def skip_needless_imports() -> None:
    # msgspec loads typing_extensions if it is installed, though Python 3.11 has all that it needs.
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import_module("msgspec")
        finally:
            del sys.modules["typing_extensions"]
    # protobuf loads its pure-Python messages even when it uses the compiled ones.
    _load_on_first_use("google.protobuf.internal", "python_message")


def _load_on_first_use(package: str, name: str) -> None:
    full_name = f"{package}.{name}"
    if full_name not in sys.modules and (spec := find_spec(full_name)) and spec.loader:
        spec.loader = LazyLoader(spec.loader)
        module = sys.modules[full_name] = module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(sys.modules[package], name, module)
