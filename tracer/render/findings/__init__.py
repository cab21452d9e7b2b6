"""The sentences for errors, warnings and notes. Start with `text.py`."""
