import numpy as np

from stream_rec.model import scoring
from tests.model.making import START, best, clusters, events, leading_up_to, rating, trained

ITEM_TAGS, USER_TAGS = (100, 101), (102, 103)


def tagged():
    """Two clusters of items and of users, each with a tag. The first cluster is rated higher."""
    model, stream = trained(), clusters()
    for item in range(60):
        model.catalog.describe_item(item, [ITEM_TAGS[item // 30]])
    for user in range(600):
        model.catalog.describe_user(user, [USER_TAGS[user % 2]])
    model.learn(stream._replace(ratings=np.where(np.arange(6_000) % 3, 5, 4 - 2 * (stream.items // 30))))
    return model


def test_a_new_item_starts_from_its_tags():
    model = tagged()
    model.catalog.describe_item(60, [ITEM_TAGS[0]])
    model.catalog.describe_item(61, [ITEM_TAGS[1]])
    assert rating(model, 0, 60) > rating(model, 0, 61) + 0.2
    assert best(model, 0, 62).index(60) < best(model, 0, 62).index(61)
    assert best(model, 1, 62).index(61) < best(model, 1, 62).index(60)


def test_a_new_user_starts_from_their_tags():
    model = tagged()
    model.catalog.describe_user(700, [USER_TAGS[0]])
    model.catalog.describe_user(701, [USER_TAGS[1]])
    assert max(best(model, 700)) < 30 <= min(best(model, 701))
    assert rating(model, 700, 5) > rating(model, 701, 5)


def test_being_in_the_catalogue_earns_an_item_no_place():
    model = trained(events(np.arange(5_000), np.arange(5_000) % 500, times=leading_up_to(START, 5_000)))
    model.reserve(5_001, 0)
    model.catalog.describe_item(500, [])
    assert 500 in best(model, 5_000, 501)[400:]


def test_tags_and_forgotten_items_are_not_listed():
    model = tagged()
    model.catalog.forget_item(5)
    model.learn(events(700, 5))
    assert np.flatnonzero(scoring.listed(model)).tolist() == [*range(5), *range(6, 60)]
    model.catalog.describe_item(5, [])
    assert scoring.listed(model)[5]
