import numpy as np
import pytest

from stream_rec.contracts.type_bits import PURCHASE
from stream_rec.model import scoring
from stream_rec.model.batch import MISS
from stream_rec.model.reranking import inputs
from stream_rec.model.reranking.contributions import contributions
from stream_rec.model.reranking.lists import Subject
from stream_rec.model.top import nearest, neighbours_liked, top_n
from tests.model.making import (
    DAY,
    START,
    best,
    clusters,
    events,
    hit_rate,
    joined,
    later_part,
    leading_up_to,
    part,
    shop,
    tastes,
    trained,
)

NEW = 1_000


def leaning(model, user):
    """How far the user's scores favour the first cluster."""
    own = scoring.score(model, scoring.query(model, user, now=0.0))
    return own[1:30].mean() - own[31:60].mean()


def trending(model, n):
    return top_n(scoring.trending(model), n).tolist()


def crowd(items, count, end, first_user=NEW):
    return events(first_user + np.arange(count), np.resize(items, count), times=leading_up_to(end, count))


@pytest.mark.parametrize("gap", [0.0, 1.0, 3_600.0])
def test_clicks_in_two_clusters_beat_trending_at_any_pace(gap):
    stream = clusters(weights=0.3)._replace(times=leading_up_to(START, 6_000, gap))
    outcome = trained().learn(stream, later_part(stream))
    assert hit_rate(outcome.ranks) > 1.7 * hit_rate(outcome.trending_ranks)


def test_a_sparse_shop_beats_trending():
    stream = shop()
    outcome = trained().learn(stream, later_part(stream, 5_000))
    assert hit_rate(outcome.ranks) > 3 * hit_rate(outcome.trending_ranks)


def test_the_first_click_changes_the_list_and_lists_the_item():
    model = trained(clusters(), events([NEW, NEW + 1, NEW + 2], [0, 30, 60], weights=0.3))
    assert max(best(model, NEW)) < 30 <= min(best(model, NEW + 1))
    assert 60 in best(model, NEW, 61)


def test_related_items_move_most_for_a_purchase_less_for_a_view_and_down_for_a_dislike():
    model = trained(clusters(), events(NEW + np.arange(4), 0, weights=[1.0, 0.3, 0.0, -0.8]))
    bought, viewed, neither, disliked = (leaning(model, model.user(NEW + twin)) for twin in range(4))
    assert bought > viewed > neither > disliked


def test_low_ratings_do_not_pull_related_items_up():
    ratings = np.random.default_rng(1).integers(3, 6, 6_000)
    noise = events(np.arange(600), np.arange(600) * 7 % 60, np.resize([1, 2], 600), times=leading_up_to(START, 600, 10))
    stream = joined(clusters(ratings=ratings), noise)
    twins = events(NEW + np.arange(4), 0, [5, 5, 2, 1], weights=[1, 0, 1, 1])
    model = trained(part(stream, stream.times.argsort()), twins)
    liked, neither, lukewarm, low = (leaning(model, model.user(NEW + twin)) for twin in range(4))
    assert liked > neither + 1
    assert max(lukewarm, low) <= neither + 1e-6


def test_a_poor_rating_is_no_interest_even_where_users_go_on_from_poor_items_to_their_kin():
    stream = clusters(20_000, 5_000, ratings=np.random.default_rng(1).integers(1, 6, 20_000))
    model = trained(stream, events(9_000 + np.arange(3), 0, [5, 2, 1], weights=[0, 1, 1]))
    neither, two_stars, one_star = (leaning(model, model.user(9_000 + twin)) for twin in range(3))
    assert max(two_stars, one_star) <= neither + 1e-6


def test_a_low_rating_takes_back_the_click_before_it():
    model = trained(clusters(ratings=np.resize([1, 4, 5, 5], 6_000)), events([NEW, NEW + 1], 0), events(NEW, 0, 1.0))
    assert leaning(model, model.user(NEW)) < leaning(model, model.user(NEW + 1)) / 2


def test_trending_follows_the_crowd_and_not_one_user():
    model = trained(clusters(), crowd([5, 6, 7], 300, START + 300))
    assert set(trending(model, 3)) == {5, 6, 7}
    model.learn(events(0, np.resize([60, 61], 100_000), weights=100.0, times=START + 300 + np.arange(100_000) / 100))
    assert set(trending(model, 3)) == {5, 6, 7}


@pytest.mark.parametrize("age", [30 * DAY, 365 * DAY])
def test_a_backfill_displaces_neither_trending_nor_recent_interests(age):
    model = trained(clusters(), events(NEW, [0, 1, 2]))
    before, recent = trending(model, 10), model.users["recent"][NEW].tolist()
    model.learn(crowd([60, 61, 62], 50_000, START - age, NEW + 1))
    model.learn(events(NEW, np.arange(30, 50), times=START - age))
    assert len(set(trending(model, 10)) & set(before)) >= 7
    assert not {60, 61, 62} & set(trending(model, 10))
    assert model.users["recent"][NEW].tolist() == recent
    assert max(best(model, NEW)) < 30


def test_an_event_five_minutes_ahead_freezes_nothing():
    model = trained(clusters(), events(NEW, 0, times=START + 300), crowd([60], 30, START + 30, NEW + 1))
    assert trending(model, 1) == [60]
    model.learn(events(NEW, np.arange(30, 36), times=START + 31))
    assert min(best(model, NEW)) >= 30


def test_ranks_are_those_of_the_served_list():
    stream = tastes(6_000)
    model = trained(part(stream, slice(5_800)))
    for at in range(5_800, 6_000):
        event = part(stream, slice(at, at + 1))
        user, item = event.users[0], event.items[0]
        unmet = np.setdiff1d(np.flatnonzero(scoring.listed(model)), model.user(user).history["item"])
        served, trend = best(model, user, 50, event.times[0]), scoring.trending(model)
        predicted = scoring.predict(model, model.user(user).row, event.items)
        outcome = model.learn(event, np.ones(1, bool))
        assert outcome.ranks == served.index(item) + 1 if item in served else outcome.ranks > 50
        assert outcome.trending_ranks == (trend[unmet] >= trend[item]).sum()
        assert outcome.predicted == predicted
    assert model.learn(events(0, [999, 999]), np.ones(2, bool)).ranks.tolist() == [MISS, 0]


def opening_step(second_line, ranked=(False, False), **columns):
    """The weights for new items after item 1 opens a visit and a second event follows, which takes no step itself."""
    model = trained(clusters())
    model.shared["rerank_steps"] = 0, 1e9, 1e9, 1e9
    columns = {"times": START + DAY, "types": PURCHASE} | columns
    model.learn(events(NEW, [1, second_line], **columns), np.array(ranked))
    return model.shared["rerank_direct"][0, inputs.NEW].tolist()


def test_every_line_of_a_basket_teaches_what_opens_a_visit():
    assert opening_step(3) != opening_step(41)


@pytest.mark.parametrize(
    "columns", [{"times": START + DAY + np.arange(2)}, {"types": [PURCHASE, 0]}, {"weights": [1, 0]}]
)
def test_only_the_purchases_of_one_moment_are_chosen_together(columns):
    assert opening_step(3, **columns) == opening_step(41, **columns)


def test_a_line_teaches_nothing_before_it_is_ranked():
    # Both baskets are learned from item 1 on.
    assert opening_step(3, (False, True)) == opening_step(41, (False, True))


def test_a_score_is_a_prior_a_dot_product_and_sparse_boosts():
    model = trained(clusters())
    query, some = scoring.query(model, model.user(3), now=0.0), np.array([40, 2, 59], np.int32)
    expected = scoring.priors(model) + scoring.item_vectors(model) @ query.vector
    expected[query.boosted] += query.boosts
    assert len(set(query.boosted)) == len(query.boosted) > 0
    np.testing.assert_allclose(scoring.score(model, query), expected, atol=1e-4)
    np.testing.assert_allclose(scoring.score(model, query, some), expected[some], atol=1e-4)


def test_folding_in_changes_the_list_and_not_the_model():
    model = trained(clusters(), tastes(500, 30, 60))
    before = model.items.tobytes(), model.shared.tobytes(), model.users.tobytes()
    visit = events(0, [30, 31, 32, -1, 999], [np.nan, np.nan, 5, 1, 1])
    first, again = (scoring.fold_in(model, scoring.new_user(model), visit) for _ in range(2))
    assert leaning(model, first) < -0.5
    assert first.history["item"].tolist() == [30, 31, 32]
    assert first.row.tobytes() == again.row.tobytes()
    assert (model.items.tobytes(), model.shared.tobytes(), model.users.tobytes()) == before


def test_a_user_who_is_ahead_of_the_local_items_can_be_scored():
    ahead, model = trained(events(0, [5_000, 0])).user(0), trained(clusters())
    assert leaning(model, ahead) > 1
    assert leaning(model, scoring.fold_in(model, ahead, events(0, 1))) > 1


def test_contributions_name_the_related_item():
    model = trained(clusters(), events(NEW, [0, 30], times=START + np.arange(2)))
    found = contributions(
        model, Subject(model.user(NEW), inputs.NEW, START), np.int32([5, 35]), np.arange(60, dtype="i4")
    )
    assert model.user(NEW).row["recent"][0][found.amounts.argmax(axis=1)].tolist() == [0, 30]


def test_similar_items_and_users_are_of_one_cluster():
    model = trained(clusters())
    items, users = scoring.similarity_vectors(model), scoring.user_vectors(model, model.users)
    assert nearest(items, items[0], 20)[0].max() < 30
    assert not (nearest(users, users[0], 50)[0] % 2).any()


def test_an_event_hides_its_item_for_as_long_as_it_says():
    model = trained(events(0, [0, 1, 2, 0, 1], hide=[np.inf, 60, 0, 5, 5]))
    user = model.user(0)
    assert scoring.hidden_items(model, user, START + 30).tolist() == [0, 1]
    assert scoring.hidden_items(model, user, START + 90).tolist() == [0]


def test_top_n_breaks_ties_by_index_and_keeps_to_the_allowed():
    values = np.array([1.0, 3, 2, 3, 2, 2])
    assert top_n(values, 4).tolist() == [1, 3, 2, 4]
    assert top_n(values, 9, values < 3).tolist() == [2, 4, 5, 0]
    assert top_n(values, 0).tolist() == []


def test_nearest_keeps_to_its_threshold():
    found, cosines = nearest(np.array([[0.0, 1], [3, 3], [0, 0], [2, 0]]), np.array([1.0, 0]), 4, 0.5)
    assert found.tolist() == [3, 1]
    assert cosines == pytest.approx([1, 0.5**0.5])


def test_neighbours_count_by_their_similarity():
    items, liked = neighbours_liked(
        np.array([0.75, 0.25]), [np.array([4, 2]), np.array([2])], [np.array([4, 2]), np.array([4])]
    )
    assert (items.tolist(), liked.tolist()) == ([4, 2], [3.0, 2.5])
