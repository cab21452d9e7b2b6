"""Ops on handles: variables, lists, tables, queues and datasets."""
