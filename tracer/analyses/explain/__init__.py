"""Matches a tool's error log to the model. `failure` reads the log, and `blame` finds its ops."""
