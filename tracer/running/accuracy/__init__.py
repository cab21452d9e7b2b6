"""Judges what two models gave on the same samples, and finds the layers that cost the accuracy."""
