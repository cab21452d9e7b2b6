"""Branches and loops, with bodies or, as in TensorFlow 1, made of edges."""
