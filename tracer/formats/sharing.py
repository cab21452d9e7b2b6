"""Gives nodes with equal attributes one attribute object.

The engine tells like nodes by that object's identity, and runs their rule only once. So nothing
may change a node's attributes in place: give the node a new dict.
"""

from __future__ import annotations

import marshal
from typing import Any


class AttributePool:
    """The distinct attributes of one file."""

    def __init__(self) -> None:
        self._known: dict[bytes, dict[str, Any]] = {}

    def shared(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """The first dict that was equal to this one. Only plain data is compared."""
        try:
            # Unlike ==, marshal tells 1 from 1.0 and True, and 0.0 from -0.0. Its version 2 is the
            # last whose bytes do not depend on which objects are interned or used twice.
            return self._known.setdefault(marshal.dumps(attributes, 2), attributes)
        except ValueError:  # it holds a Constant, a Graph or the like
            return attributes
