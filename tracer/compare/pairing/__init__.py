"""Finds what corresponds in the two models: their inputs, their sizes and their layers."""
