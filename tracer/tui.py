"""Makes the folder `tui/`, at the top of a clone, the package `tracer.tui`.

A top-level `tui` would clash with a user's own module of that name. A wheel has the folder here,
where it takes this module's place.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the checkers know the folder by its own name
    from tui import app as app
    from tui import subjects as subjects

__path__ = [os.path.join(os.path.dirname(os.path.dirname(__file__)), "tui")]
