"""Scores the outputs of two models on the same samples, and finds the layers that lose accuracy."""
