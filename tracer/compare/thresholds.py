"""Every number that a verdict of the diff depends on, each with its reason.

tests/compare/test_thresholds.py has a pair of models on either side of each, and checks that moving
the number changes a verdict. The passes cannot import this, and keep theirs in
tracer/steps/passes/thresholds.py. Numbers that only choose what to try next, word a message or
limit the work stay where they are used.
"""

# --- Equal numbers ---

# Two numbers a and b agree if |a - b| <= tolerance * (|a| + t), where t is the size of a typical
# element of their tensor. Without t, numbers near 0 would have to be equal.

# For constants in a proof. Folding a batch norm rounds a few times in float32. Constants that are
# further apart are left to a test.
CONSTANT_TOLERANCE = 1e-5
# For values on probes. The longest float32 sums between two layers stay ten times closer.
TOLERANCE = 1e-4
# The same where an op computes in float16, so that its attributes too were rounded to 3 digits.
HALF_TOLERANCE = 3e-3
# A folded batch norm may be off by this factor, which is one step of float16. Keras raises an
# epsilon of 1e-5 to 1.001e-5, and that moves a dead channel by half as much.
SLIGHT_FACTOR = 1e-3

# --- What rounding explains ---

# To see how far rounding can move a result, a test perturbs the inputs and the constants: it moves
# each by a random amount as large as its rounding error.

# How far a float32 is perturbed, as a share of it: about ten units in its last place.
LAST_DIGITS = 1e-6
# Rounding explains a difference of up to this many times what perturbing moved the result.
ROUNDING_MARGIN = 10
# The same where weights are stored coarsely. Each is then moved by its whole rounding error.
COARSE_ROUNDING_MARGIN = 3
# There this share of the elements may be off by as much as perturbing moved any element.
MOST_BEYOND_MARGIN = 0.01
# Float32's rounding is no excuse if over 20% of the elements are off by over 10% of a typical one.
# Such a model has lost its precision, whatever its formula says.
GROSS_SHARE, GROSS_ERROR = 0.2, 0.1
# Layers that were fitted to each other may be off at one element, or on other data, by so many
# times their usual error. Of normal errors, one in a million is that large.
FIT_SLACK = 5

# --- Compressed weights ---

# A code stands for the numbers within this many half steps: the quantiser's division rounds too.
HALF_STEP = 1.02
# Of numbers that were rounded to codes, this share may lie between a half and a whole step off,
# besides those that the end codes clip. Scales that were refitted to their codes move a few so.
MOST_OFF = 0.1
# This share may lie any way beyond the ends of a palette. A 1-bit one leaves 11% of normal numbers
# further out than half its gap.
MOST_OUTLIERS = 0.2
# Codes that were tuned on data, as by GPTQ, are undecided: between these shares of the numbers lie
# over half a step off, and none over so many steps. A wrong zero point moves them all.
LEAST_TUNED, MOST_TUNED = 0.02, 0.6
MOST_TUNED_STEPS = 4
# And the signs of neighbours' errors agree no more than this, from 0 for chance to 1 for always.
MOST_AGREEMENT = 0.2
# A quantisation step suits a tensor if its largest number uses this share of the codes on one side
# of 0, or this many steps. 7-bit codes and a scale that is a power of 2 each halve the share, and
# int4 codes that are kept in an int8 have 7 steps.
LEAST_RANGE_USED, FEWEST_STEPS = 0.25, 6
# A factor on part of a fused layer is a fault if undoing it leaves no more than this share of the
# gap between the results. A norm after the layer takes any factor off, and then the gap stays.
MOST_GAP_LEFT = 0.95
# So many equal codes were not rounded twice with other scales, but copied.
FEWEST_EQUAL_CODES = 32
# So many codes that all lie within a step of 0 were wiped out. Fewer may do so by chance.
FEWEST_WIPED = 8
# Rounding may have moved the factor between two rows by so many standard deviations.
FACTOR_DEVIATIONS = 3
# The constants of like ops are compared directly up to this error, as a share of their size. Those
# that are further apart may be in another order, and a probe has to tell.
LIKE_CONSTANTS = 0.5
# Behind data that could not be checked, weights are at fault only if their rows are this alike.
# Others may be in the very order that the data needs.
LEAST_LIKENESS = 0.5

# --- Sizes ---

# No axis is this long. Exporters write "to the end" as 10**9, 2**31 - 1 or 2**63 - 1.
ENDLESS_SIZE = 10**8
# A dim is pinned if the largest size that it can have is less than this many times the least.
# Strides leave a dense layer's input a little room, such as 224 to 255; a table starts at 1.
PINNED_SPAN = 2
# Tests go this share past a limit on a size: one key more or less in 4,096 is lost in rounding.
PAST_AN_EDGE = 1 / 8
# Limits behind a logarithm of positions are not found, so tests go this far.
# T5's buckets end at 128.
LOG_POSITIONS = 256
# A size that depends on data is tested at the first of these at which both models run. The first
# is longer than most kernels' halves. One more test lies past each clamp up to the longest.
DATA_SIZES = (5, 16, 64, 1)
LONGEST_DATA_SIZE = 4096

# --- Valid and rare values ---

# The largest integer that is drawn for an input with no table. Float16 still holds it, and
# int32 its square. A larger constant is aimed at by itself.
LARGE_INTEGER = 30_000
# No probe aims at a smaller constant, but at 0 instead. Converters replace such epsilons with the
# least that float16 holds, and real data is never that near 0 without being 0.
LEAST_AIM = 1e-6
# A clamp from here on stands for "no limit", as float32's largest number does.
NO_LIMIT = 1e30
# The same beside float16, whose largest number is 65,504. T5 clamps to 1,000 less.
NO_LIMIT_IN_HALF = 6e4
# A score this low counts as masked. The mildest mask in use adds -10,000.
MASKED_SCORE = -3e3
# Attention is probed on elements up to this size. Scores grow as its square, and on larger ones
# would outweigh that mask, as they do in no trained model.
ATTENTION_SCALE = 3.0

# --- Narrow types ---

# The largest of many ordinary values, where an ordinary one is about 1.
ORDINARY_PEAK = 4
# A float16 tensor is run to see if it overflows where the estimate of its peak comes within this
# factor of 65,504. The estimate takes weights and data to be independent, and may fall short.
OVERFLOW_HEADROOM = 8
# A test against a number below this is safe in any 16-bit float: bfloat16 counts exactly so far.
SMALL_WHOLE = 256

# --- Quantised ranges ---

# This share of a range counts as nothing: a little over one step of eight bits.
ONE_STEP = 1 / 200
# A quantised range wipes out a result that has fewer steps than this to its largest value.
FEWEST_STEPS_HELD = 4
# A range this narrow is what calibrators give a tensor that was 0 but for rounding.
TINY_RANGE = 1e-3
# With larger steps ahead of a softmax, one code more makes a probability 3,000 times as large; a
# tanh or a sigmoid has three values left.
MOST_LOGIT_STEP = 8
# A layer's range is a doubt if its weights and the range ahead of it suggest so many times more.
# In calibrated convolutional networks and in MiniLM they suggested up to 3 times more.
MOST_CLIPPED = 25
# Of BEFORE's range, AFTER's keeps this share. Another calibration moves a range by less.
LEAST_KEPT = 0.6
# On values that are never negative, this share of a range may lie below 0: that of a range around
# 0, whose ends differ by a step. Less is let pass where the model's other relus start at 0.
MOST_SYMMETRIC, MOST_SPARE = 0.55, 0.25
# A hidden layer with this many channels is sure to give some negative values.
LEAST_CHANNELS = 8
# That holds if this share of its weights is negative. With fewer, its values may be all positive.
LEAST_NEGATIVE = 0.3
# A change of bias passes as a quantiser's correction within this share of an ordinary element.
MOST_SHIFT = 0.5
# Within this share it is lost in the rounding to 8 bits that follows.
LOST_SHIFT = 1 / 255

# --- Accuracy, as `--run` measures it ---

# docs/accuracy.md has the conversions that these were set from.

# The mean KL divergence of the classes, in nats. Sound int8 copies of ResNet-18 have 0.05 to 0.14,
# and those that change the top class of a third of the photos or more have 0.37 and up.
MOST_KL = 0.2
# The share of rows whose top class may lose a clear lead: up to 0.1 in those that are sound, and
# 0.3 and up in the others. One row is always let pass, since few samples tell no share.
MOST_FLIPS = 0.2
# A lead is clear from this share of the deviation of the row's logits on, or from twice this many
# nats. Any rounding turns a near tie.
CLEAR_LEAD = 0.25
# A classifier is unsure of a sample if its top class has less than half of the probability. If it
# is unsure of more than this share, the samples are probably not what it was made for. ResNet-18
# is unsure of 0.45 of the photos, and of 0.67 to 1 of textures, microscope images and noise.
MOST_UNSURE = 0.6
# On such samples, the KL of an int8 copy of ResNet-18 or ResNet-50 is up to 9 times that on photos.
# So up to ten times its limit, the copy may be sound.
MOST_KL_IF_UNSURE = 2.0
# Logits deviate by between these within a row: ResNet-18's by 1.8. With less, a softmax is so flat
# that KL sees nothing; with more they are coordinates. Either is held to the limit for values too.
LEAST_LOGIT_SPREAD, MOST_LOGIT_SPREAD = 0.5, 30
# The mean cosine of an embedding's rows. MiniLM has 0.96 to 0.99 with int8 or int4 weights, and
# 0.41 or less once its mask is quantised along with the scores.
LEAST_COSINE = 0.95
# The error of any other quantised output, and of each part of it, as a share of its signal: 16.5
# dB. ResNet-18's sound copies are at 25 dB and more, and those with a third right at 16 dB.
QUANTISED_ERROR = 0.15
# The worst of many channels may be so many times further off than the whole.
CHANNEL_SLACK = 3
# Channels are in another unit if their peaks all lie so many times below those of the others, as
# scores do beside pixels. Under one int8 scale they then have fewer than 16 steps.
UNIT_GAP = 16
# A part or a channel is scored from so many numbers on. Fewer may all be near 0 by chance.
FEWEST_SCORED = 8
# A score between 0 and 1 may be off by this much, however small it is: five steps of eight bits.
# A detector that sees nothing has only such scores, and no threshold in use is that fine.
SLIGHT_SCORE = 0.02
