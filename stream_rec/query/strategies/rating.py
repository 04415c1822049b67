"""Items by the rating that the user would give them."""

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.query.strategies.base import Strategy


class PredictedRating(Strategy):
    is_slow = True

    def score(self, items: Indices) -> Floats:
        return scoring.predict(self.model, self.query.user.row, items)
