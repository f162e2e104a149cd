"""Reserved stream ids for `derive_key`.

Small ids are already in use: they index the resamples of a design, and the strata or categories of
a resample.
"""

#: From a resample's key: the shuffle of expanded counts, the acceptance variates of the alias
#: method, block lengths, or the draws from a training partition. No scheme needs two of these.
SECOND_DRAW = 2**32
#: From a resample's key: the draws from a test partition.
THIRD_DRAW = SECOND_DRAW + 1
#: From a design's key: the seeds of the fits. From that key, the seed of the fit on all rows.
FIT_SEEDS = 2**40
#: From an ensemble's key: the features of its members.
FEATURES = 2**41
#: From the control's key: the draws from two samples' pooled residuals.
POOLED_PIVOTS = 2**42
#: From a design's key: the folds of the cross-validation.
FOLDS = 2**43
#: From a design's key: the hash that assigns units to buckets.
BUCKETS = 2**44
