"""`extract` and `annotate`: what to write. The files are made in `tracer.frameworks.editing`."""
