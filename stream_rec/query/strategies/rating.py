"""Items by the rating that the user would give them, less what is unsure about it."""

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.query.strategies.base import Strategy

_STANDARD_ERRORS = 2
_DOUBLING = 0.1
"""The part of the rating scale that counts as twice the odds."""


class PredictedRating(Strategy):
    is_slow = True
    cause = "rating"
    pool = np.maximum

    def score(self, items: Indices) -> Floats:
        predicted = scoring.predict(self.model, self.query.user.row, items)
        return predicted - _STANDARD_ERRORS * scoring.standard_errors(self.model, items)

    def boosted(self, scores: Floats, factors: Floats) -> Floats:
        low, high = self.model.rating_scale
        return np.asarray(scores + _DOUBLING * (high - low) * np.log2(factors))
