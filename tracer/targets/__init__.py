"""Checks whether a model runs on a target. Each target is a table, and one checker reads them."""
