"""The outline as text and as JSON."""
