"""A comparison of two models as text, JSON, rows of the browser and a drawing."""
