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
    last_items: Indices
    amounts: Floats
    """[items, last items]: what the chance loses without that one of the user's last items."""


def contributions(model: Model, subject: Subject, items: Indices, rivals: Indices) -> Contributions:
    """Chances are among the items, the `rivals` and the reranker's own candidates, leaving out those met."""
    row, history = subject.user
    among = np.setdiff1d(score(model, subject, np.union1d(items, rivals), proposes=True)[0], history["item"])
    among = np.concatenate([items, np.setdiff1d(among, items)])
    counts = np.isin(among, history["item"], invert=True)

    def chances(user: User) -> Floats:
        scores = score(model, subject._replace(user=user), among)[1]
        return np.asarray(scores[: len(items)] - np.logaddexp2.reduce(scores[counts], initial=-99))

    whole, places = chances(subject.user), np.flatnonzero(row["recent_weights"][0] > 0)
    last_items, amounts = row["recent"][0, places], np.empty((len(items), len(places)), np.float32)
    for column, place in enumerate(places):
        without = row.copy()
        without["recent_weights"][0, place] = 0
        amounts[:, column] = whole - chances(User(without, history.compress(history["item"] != last_items[column])))
    return Contributions(whole - chances(scoring.new_user(model)), last_items, amounts)
