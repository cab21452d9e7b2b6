"""The user's own inputs: files, images or Python objects, read one sample at a time."""
