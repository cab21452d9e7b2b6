"""Sets a converter's or a runtime's error text beside the model. `blame` is the way in."""
