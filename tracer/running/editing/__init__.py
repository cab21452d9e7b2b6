"""`extract` and `annotate` decide here what to write. `tracer.frameworks.editing` writes it."""
