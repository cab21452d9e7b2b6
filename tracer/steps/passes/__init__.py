"""Passes: each takes a step graph and gives another that computes the same."""
