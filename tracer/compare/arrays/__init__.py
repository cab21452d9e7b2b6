"""NumPy alone: when two arrays count as equal, and how one is arranged in another."""
