"""The sentences for errors, warnings and notes. `telling` is the way in."""
