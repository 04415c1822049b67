"""What a user's past adds to the chances of some items, found by scoring them again without parts of it."""

from typing import NamedTuple

import numpy as np

from stream_rec.model import scoring
from stream_rec.model.batch import Floats, Indices
from stream_rec.model.model import Model
from stream_rec.model.reranking.lists import Subject, score
from stream_rec.model.state.users import User


class Contributions(NamedTuple):
    """In log₂ of the items' chances."""

    leads: Floats
    """Over each item's chance with a stranger."""
    amounts: Floats
    """[items, liked last items]: the mean of what the chance loses without that item, and gains from it alone.

    The loss alone would credit neither of two items that say the same.
    """


def contributions(model: Model, subject: Subject, items: Indices, rivals: Indices) -> Contributions:
    """Chances are among the items, the `rivals` and the reranker's own candidates, leaving out those met."""
    row, history = subject.user
    among = np.setdiff1d(score(model, subject, np.union1d(items, rivals), proposes=True)[0], history["item"])
    among = np.concatenate([items, np.setdiff1d(among, items)])
    counts = np.isin(among, history["item"], invert=True)

    def chances(user: User) -> Floats:
        scores = score(model, subject._replace(user=user), among)[1]
        return np.asarray(scores[: len(items)] - np.logaddexp2.reduce(scores[counts], initial=-99))

    stranger = scoring.new_user(model)
    whole, blank, places = chances(subject.user), chances(stranger), np.flatnonzero(row["recent_weights"][0] > 0)
    last_items, amounts = row["recent"][0, places], np.empty((len(items), len(places)), np.float32)
    for column, (place, item) in enumerate(zip(places, last_items, strict=True)):
        without, alone, is_item = row.copy(), stranger.row.copy(), history["item"] == item
        without["recent_weights"][0, place] = 0
        alone["recent"][0, 0], alone["recent_weights"][0, 0] = item, row["recent_weights"][0, place]
        alone["events"], alone["last_time"] = 1, row["last_time"]
        lost, gained = whole - chances(User(without, history[~is_item])), chances(User(alone, history[is_item])) - blank
        amounts[:, column] = (lost + gained) / 2
    return Contributions(whole - blank, amounts)
