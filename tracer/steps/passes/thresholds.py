"""Every number that decides whether a rewrite applies, and so what is proved, each with its reason.

What lies beyond one of them is left as the file spells it, and the diff tests it. The diff's own
numbers are in tracer/compare/thresholds.py, and the same tests cover both.
"""

# A number is the one that a formula needs, such as sqrt(2), within a few of float32's steps.
FLOAT_ROUNDING = 3e-7
# The same in float16, where it is under one step.
HALF_ROUNDING = 9e-4
# Factors and shifts are merged up to this size. A larger number is a mask's, or is there to lose
# digits: (x + 2**23) - 2**23 rounds x.
MOST_MERGED = 1e4
# A score that is lower by this much has no share of a softmax. It is -10000 in bfloat16.
HIDING = -9984.0
# Quantising to this many levels is rounding, as in a symmetric int4. Fewer are a function, such as
# a sign.
FEWEST_LEVELS = 15
# A rotary table holds cosines and sines within this, or within the second if it is in float16.
TABLE_ROUNDING, HALF_TABLE_ROUNDING = 2e-6, 2e-3
# And further by this share of the angle, which is a product of two float32 numbers.
ANGLE_ROUNDING = 4e-7
