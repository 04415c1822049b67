"""Lists on real logs, read as a shopper would."""

import polars as pl
import pytest

from stream_rec import Recommender
from stream_rec.logs.catalog import read_catalog
from tests.lists.shops import ids


@pytest.fixture(scope="module")
def films(real_logs):
    items = list(read_catalog(real_logs / "ml-1m" / "movies.dat"))
    rows = [line.split("::") for line in (real_logs / "ml-1m" / "ratings.dat").read_text().splitlines()]
    model = Recommender(rating_scale=(1, 5))
    model.put_items(items)
    model.learn(pl.DataFrame(rows, ["user_id", "item_id", "rating", "timestamp"], orient="row"))
    return model, {item["item_id"]: item for item in items}


def named(items, start):
    return next(item_id for item_id, item in items.items() if item["title"].startswith(start))


def test_a_famous_film_has_its_sequel_among_its_neighbours(films):
    model, items = films
    assert named(items, "Star Wars: Episode V ") in ids(model.similar_items(named(items, "Star Wars: Episode IV"), 3))


def test_five_stars_for_cartoons_bring_cartoons_and_two_stars_do_not(films):
    model, items = films
    for stars in (5, 2):
        for film in ("Toy Story (", "Aladdin (", "Lion King"):
            model.learn(f"critic-{stars}", named(items, film), stars, timestamp=1_046_454_600)
    fan, critic = (
        sum(
            "Animation" in items[film]["categories"]
            for film in ids(model.recommend(f"critic-{stars}", 8, now=1_046_454_700))
        )
        for stars in (5, 2)
    )
    assert fan >= 6
    assert critic <= 2


def test_a_stranger_s_view_decades_after_the_log_changes_no_list(films):
    model, obscure = films[0], named(films[1], "Song of Freedom")
    model.learn("stranger", obscure, type="view")
    assert not any(obscure in ids(model.recommend(user)) for user in range(1, 6_040, 10))


@pytest.mark.parametrize("gap", [1, 86_400, 3e8])
def test_on_a_news_site_a_stranger_cannot_launch_the_latest_article_with_one_reader(real_logs, gap):
    log = pl.read_csv(real_logs / "deskdrop" / "users_interactions.csv.gz", infer_schema=False)
    log = log.select(pl.col("timestamp").cast(int), user="personId", item="contentId", type=pl.lit("view")).sort(
        "timestamp"
    )
    model, article, now = Recommender(), log.filter(pl.col("item").is_unique())["item"][-1], log["timestamp"][-1] + gap
    model.learn(log)
    model.learn("stranger", article, type="view", timestamp=now)
    readers = log["user"].unique().sort()[:500]
    assert sum(article in ids(model.recommend(reader, now=now)) for reader in readers) <= 10
