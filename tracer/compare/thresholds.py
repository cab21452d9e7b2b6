"""Every number on which a verdict of the diff turns, each with its reason.

tests/compare/test_thresholds.py has a pair of models on either side of each. Limits on work are
not here: passing one gives "undecided", or a vaguer message, and never another verdict.
"""

# Constants count as equal in a proof within this share of an element plus an ordinary one. Folding
# a batch norm rounds a few times in float32. What is further apart is tested, not refused.
CONSTANT_TOLERANCE = 1e-5

# Values on probes agree within this share of an element plus an ordinary one. The longest float32
# sums between two layers stay ten times closer.
TOLERANCE = 1e-4
# The same where an op computes in float16, so that its attributes too were rounded to 3 digits.
HALF_TOLERANCE = 3e-3
