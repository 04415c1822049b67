"""The measures of the home page, of discovery and of the product page."""

import json

import numpy as np
import polars as pl
import pytest

from stream_rec.config.model import ModelSettings
from stream_rec.evaluation import page_baselines
from stream_rec.evaluation.pages import PAGES, sameness
from stream_rec.evaluation.protocol import Protocol
from stream_rec.evaluation.stream import learner_answers
from tests.evaluation.streams import SCALE, events_of
from tests.lists.shops import catalogue, visits

HOUR = 3_600


def small_log():
    """User 0's second visit starts at position 6. The mean rating is 3."""
    events = events_of([0, 0, 0, 1, 1, 1, 0, 0, 0, 0], [1, 1, 2, 2, 3, 0, 2, 4, 3, 5], [*[np.nan] * 7, 1, 5, np.nan])
    return Protocol(events._replace(times=np.array([0, 25, 25.1, 26, 26, 26, 30, 30.1, 30.5, 31.1]) * HOUR), SCALE)


def test_samples_follow_visits_and_leave_out_what_was_rated_low():
    samples = [(at, page, wanted.tolist(), anchor) for at, page, wanted, anchor in small_log().samples]
    assert samples == [
        (6, "home", [2, 3], -1),
        (6, "discovery", [3], -1),
        (8, "product_page", [3], 4),
        (9, "home", [5], -1),
        (9, "discovery", [5], -1),
    ]


def test_baselines_by_hand():
    protocol = small_log()
    recent, frequent = page_baselines.own_items(protocol)
    assert (recent[0].tolist(), frequent[0].tolist()) == ([2, 1, 0, 3], [1, 2, 0, 3])
    assert page_baselines.trending(protocol)[1].tolist() == [0, 3]
    assert page_baselines.together(protocol)[2].tolist() == [1, 2]  # 1.19 for two events, and 1.15 for three.
    assert protocol.page_hit_rate(recent, "home") == 0.5


def test_sameness_runs_from_different_lists_to_one():
    assert sameness([np.arange(10)] * 50) == 1
    assert sameness(list(np.arange(500).reshape(50, 10))) == 0.02


def test_on_random_items_every_list_is_chance():
    random = np.random.default_rng(0)
    protocol = Protocol(events_of(random.integers(0, 60, 6_000), random.integers(0, 2_000, 6_000)), SCALE)
    ours = learner_answers(protocol, ModelSettings(), ["pages"]).pages
    for lists in (
        ours,
        page_baselines.trending(protocol),
        page_baselines.together(protocol),
        *page_baselines.own_items(protocol),
    ):
        assert all((protocol.page_hit_rate(lists, page) or 0) < 0.02 for page in PAGES)


def test_evaluate_leads_with_the_pages_and_takes_a_catalogue_without_its_stock(command, tmp_path):
    log, items = tmp_path / "log.csv", tmp_path / "items.jsonl"
    visits(users=100, count=300).write_csv(log)
    pl.DataFrame(catalogue()).with_columns(available=False).write_ndjson(items)
    plain, described = (json.loads(command("evaluate", log, "--json", *more)) for more in ([], ["--catalog", items]))
    assert described["product_page"] > max(plain["product_page"], described["baselines"]["together"]["product_page"])
    assert described["home"] > described["baselines"]["trending"]["home"]
    assert command("evaluate", log, "--no-baselines").split()[:5] == [
        "Home",
        "Discovery",
        "Product",
        "page",
        "Sameness",
    ]


@pytest.mark.parametrize("by", [["user", "item"], ["item"]])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_log_that_is_sorted_by_item_scores_no_better_than_chance(command, tmp_path, by, as_text):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"user": random.integers(0, 200, 6_000), "item": random.integers(0, 500, 6_000)}).unique(
        maintain_order=True
    )
    (rows.cast(pl.String) if as_text else rows).sort(by).write_csv(tmp_path / "log.csv")
    result = json.loads(command("evaluate", tmp_path / "log.csv", "--json", "--no-baselines"))
    assert max(result["hit_rate_at_10"], result["product_page"]) < 0.04  # Chance is 0.02.
