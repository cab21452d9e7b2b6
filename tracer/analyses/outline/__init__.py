"""The outline: a model's ops as nested blocks, found by their structure.

docs/outline.md lists the stages. A *part* is a block that is still being built, and a *level* is a
graph of parts. Each stage joins some parts of a level into one. A part's *role* says what it does,
and parts with equal *signatures* can fold into a repeat.
"""
