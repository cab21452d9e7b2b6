"""When two arrays count as equal, and how one is a rearrangement of another."""
