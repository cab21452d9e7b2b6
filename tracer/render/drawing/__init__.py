"""Drawings of a model or a comparison, laid out by Graphviz."""
