"""Collects which ops of the two models belong together, and what a converter did to them."""
