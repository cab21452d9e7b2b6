"""One model on its own, as the diff reads it: its steps on data, its constants and its layers."""
