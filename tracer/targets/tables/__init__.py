"""A module for each target. A `.txt` beside it is written from the runtime by `make tables`."""
