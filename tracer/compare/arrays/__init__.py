"""NumPy alone: the value of one step, and when two arrays count as equal."""
