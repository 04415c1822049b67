"""A copy of a `Recommender` goes on exactly as the original does."""

import copy
import pickle
import stat

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_rec import Recommender
from stream_rec.errors import StreamRecError
from tests.model.making import tastes


def saved_and_loaded(recommender, folder):
    recommender.save(folder / "model")
    return Recommender.load(str(folder / "model"))


COPIES = {
    "pickle": lambda recommender, _: pickle.loads(pickle.dumps(recommender)),
    "deepcopy": lambda recommender, _: copy.deepcopy(recommender),
    "file": saved_and_loaded,
}


@pytest.mark.parametrize("learned", [0, 1, 10_000])
@pytest.mark.parametrize("copier", COPIES.values(), ids=COPIES)
def test_a_copy_learns_what_the_original_learns_and_leaves_it_alone(tmp_path, copier, learned):
    stream = tastes()
    frame = pl.DataFrame(
        {"user": stream.users, "item": stream.items % 100, "rating": stream.ratings, "timestamp": stream.times}
    )
    original = Recommender(factors=8, rating_scale=(1, 5), weights={"share": 0.9})
    if learned:
        original.learn(frame[:learned])
    twin, before = copier(original, tmp_path), original.predict(frame)
    twin.learn(frame[learned:])
    assert original.predict(frame).tolist() == before.tolist()
    original.learn(frame[learned:])
    for each in (original, twin):
        each.learn("ünï", 3, type="share", timestamp=stream.times[-1])
    assert twin.predict(frame).tolist() == original.predict(frame).tolist()
    assert (twin.recommend(5), twin.recommend("ünï")) == (original.recommend(5), original.recommend("ünï"))


def test_the_file_is_private_and_a_bad_one_is_refused(tmp_path):
    shop, path = Recommender(), tmp_path / "model"
    shop.learn("ana", "tea")
    shop.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    whole = path.read_bytes()
    with (tmp_path / "objects").open("wb") as file:
        np.savez(file, header=np.array([{}], object))
    for bad in (
        b"",
        whole[:-100],
        whole[:5_000] + b"x" + whole[5_001:],
        pickle.dumps(shop),
        (tmp_path / "objects").read_bytes(),
    ):
        path.write_bytes(bad)
        with pytest.raises(StreamRecError, match="damaged"):
            Recommender.load(path)
    with pytest.raises(StreamRecError, match="No such file"):
        Recommender.load(tmp_path / "typo")


def test_ids_that_pandas_made_floats_are_the_same_ids():
    films = Recommender()
    ratings = pd.DataFrame({"userId": [1, 1, 2], "movieId": [11, 12, 11], "rating": [5.0, 1.0, 4.5]})
    films.learn(ratings)
    row = next(ratings.iterrows())[1]
    assert films.predict(row.userId, row.movieId) == films.predict(1, 11) != films.predict("stranger", "unknown")
    films.learn(row.userId, 13.0, 4)
    assert films.recommend(1) == []
