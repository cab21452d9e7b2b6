"""Ops on what a handle holds: variables, lists, tables, queues and datasets."""
