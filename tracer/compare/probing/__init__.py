"""Runs parts of both models on the same random values (*probes*), to find equal tensors."""
