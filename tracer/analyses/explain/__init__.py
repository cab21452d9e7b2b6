"""Sets a tool's error text beside the model. `failure` reads the log, and `blame` finds its ops."""
