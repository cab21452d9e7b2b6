"""Checks what a runtime is about to be given, with that runtime's own parser or registry."""
