"""The operations that all formats share. A native op is lowered to steps that apply these.

Each is a subclass of Meaning with one shape rule and, where we model them, values and a cost. Start
with `meaning.py`, and then `movement.py` for some simple ones.
"""
