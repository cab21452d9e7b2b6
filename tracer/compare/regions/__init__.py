"""The result as it grows: which ops belong together, and what a converter did to them."""
