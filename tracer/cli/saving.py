"""The names by which `trace draw` still knows tracer.saving."""

from tracer.saving import check_target, files_of, save

__all__ = ["check_target", "files_of", "save"]
