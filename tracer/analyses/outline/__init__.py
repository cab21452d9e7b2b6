"""The outline: a model's ops as nested blocks, found by their structure."""
