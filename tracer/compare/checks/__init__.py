"""The pass over both models that checks every pair of anchors, and then the outputs."""
