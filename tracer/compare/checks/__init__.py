"""The checks of a comparison. `walk` compares the layers, and `compare.models` runs the rest."""
