"""What the Python API gives its users: read-only views of a trace. No step shows through."""
