"""Refunds and removals from the cart."""

import itertools

import pytest

from stream_rec import Recommender

DAY = 86_400
START = 1_700_000_000


def ids(items):
    return [item.id for item in items]


def after(*kinds, order=None):
    """Ana's entry for a mug after these events, a minute apart, which arrive in the given order."""
    model = Recommender()
    for at in order or range(len(kinds)):
        model.learn("ana", "mug", type=kinds[at], timestamp=START + 60 * at)
    (entry,) = model._model.user(0).history
    return model._rules.type_names(int(entry["types"])), float(entry["weight"])


@pytest.mark.parametrize(
    ("kinds", "left", "like"),
    [
        (("view", "add_to_cart", "remove_from_cart"), ["remove_from_cart", "view"], ("view",)),
        (("view", "purchase", "refund"), ["refund", "view"], ("view",)),
        (("purchase", "purchase", "refund"), ["purchase", "refund"], ("purchase",)),
        (("purchase", "refund", "purchase"), ["purchase", "refund"], ("purchase",)),
        (("refund", "purchase"), ["purchase", "refund"], ("purchase",)),
        (("add_to_cart", "purchase", "remove_from_cart"), ["purchase", "remove_from_cart"], ("purchase",)),
    ],
)
def test_each_takes_back_one_earlier_event_in_any_order_of_arrival(kinds, left, like):
    ((types, weight),) = {
        (tuple(each[0]), each[1])
        for each in (after(*kinds, order=order) for order in itertools.permutations(range(len(kinds))))
    }
    assert list(types) == left
    assert weight == pytest.approx(after(*like)[1], abs=0.05)


def test_a_returned_item_is_no_bestseller_and_is_not_offered_again():
    model = Recommender()
    for at, (user, item) in enumerate([*((user, "jug") for user in range(5)), *((user, "mug") for user in range(3))]):
        model.learn(user, item, type="purchase", timestamp=START + at)
    assert ids(model.trending(type="purchase")) == ["jug", "mug"]
    for user in range(4):
        model.learn(user, "jug", type="refund", timestamp=START + DAY)
    assert ids(model.trending(type="purchase")) == ["mug", "jug"]
    later = {"now": START + 2 * DAY}
    assert ids(model.recommend(0, strategy="buy_again", **later)) == ids(model.recommend(0, **later)) == ["mug"]
    assert ids(model.recommend(4, strategy="buy_again", **later)) == ["jug"]


@pytest.mark.parametrize("first", ["jug", "mug"])
def test_one_user_who_buys_and_returns_without_end_moves_no_bestseller(first):
    model, second = Recommender(), "mug" if first == "jug" else "jug"
    for user in range(30):
        model.learn(user, first if user < 20 else second, type="purchase", timestamp=START + user)
    for at in range(400):
        model.learn("restless", "jug", type=("purchase", "refund")[at % 2], timestamp=START + 100 + at)
    assert ids(model.trending(type="purchase")) == [first, second]
