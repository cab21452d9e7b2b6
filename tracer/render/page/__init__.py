"""A model or a comparison as one HTML file, to attach to a bug report."""
