"""Both models' tensors on the same random values, and which of them are equal."""
