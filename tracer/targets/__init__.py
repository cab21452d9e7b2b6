"""Will a model run on a runtime or a delegate? Each is a table, and one checker reads them all."""
