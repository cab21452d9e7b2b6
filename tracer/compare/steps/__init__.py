"""One model on its own, as a flat list of steps on data."""
