"""Proves from their structure that parts of two models are equal at every size. Nothing is run."""
