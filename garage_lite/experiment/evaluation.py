"""The former home of `evaluate`.

Stored pickles call this by its full name, so it must stay here.
"""

from garage_lite.sampler.evaluation import evaluate as evaluate
