"""Items by the rating that the user would give them, less what is unsure about it."""

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.query.strategies.base import Strategy

_STANDARD_ERRORS = 2


class PredictedRating(Strategy):
    is_slow = True
    cause = "rating"

    def score(self, items: Indices) -> Floats:
        predicted = scoring.predict(self.model, self.query.user.row, items)
        return predicted - _STANDARD_ERRORS * scoring.standard_errors(self.model, items)
