"""Guards the accuracy of the default settings on the public logs."""

import numpy as np
import pytest

from benchmarks.lists import pages, recall
from benchmarks.real_logs import protocol_of, published_folds
from benchmarks.shop_logs import items_of, with_catalog
from stream_rec.cli.measuring import EPOCHS
from stream_rec.config.model import ModelSettings
from stream_rec.evaluation.folds import held_out_rmse
from stream_rec.evaluation.pages import PAGES
from stream_rec.evaluation.protocol import rating_errors, select
from stream_rec.evaluation.runs import evaluate_folds
from stream_rec.evaluation.stream import learner_answers
from stream_rec.model.offline.batch_fit import fit_model

pytestmark = pytest.mark.usefixtures("real_logs")

# What the defaults score. Each tolerance is under a third of our smallest lead over a peer or baseline.
STREAM = {
    "ml-100k": (0.9212, 0.2134),
    "ml-1m": (0.8703, 0.2838),
    "movietweetings": (1.5636, 0.2661),
    "deskdrop": (None, 0.6724),
}
# The least multiple of the best baseline, for the home page, discovery and the product page.
PAGE_TARGETS = {
    "taobao": (1.1, 1.5, 1.1),
    "deskdrop": (1.05, 1.0, 1.1),
    "ml-1m": (1.15, 1.15, 1.1),
    "movietweetings": (1.06, 1.06, 1.1),
}
RMSE_TOLERANCE = 0.002
HIT_RATE_TOLERANCE = 0.005


@pytest.mark.parametrize("log", STREAM)
def test_on_a_stream(log):
    protocol, (rmse, hit_rate) = protocol_of(log), STREAM[log]
    figures = protocol.figures(learner_answers(protocol, ModelSettings(), ["ranks"]))
    assert figures.rmse is None if rmse is None else figures.rmse < rmse + RMSE_TOLERANCE
    assert figures.hit_rate_at_10 > hit_rate - HIT_RATE_TOLERANCE


@pytest.mark.parametrize("log", PAGE_TARGETS)
def test_where_a_site_shows_lists(log):
    ours, best = pages(with_catalog(log))
    for page, target in zip(PAGES, PAGE_TARGETS[log], strict=True):
        assert getattr(ours, page) >= target * best[page], page
    assert ours.sameness <= best["sameness"] + 0.05


def test_the_words_of_titles_add_to_recall():
    without, described = (recall("amazon-office", items) for items in ([], items_of("amazon-office")))
    assert described > max(0.17, without + 0.015)


def test_the_fit_on_the_published_folds_of_movielens_100k():
    fits = ((fit_model(ModelSettings(), (1, 5), train, EPOCHS).model, test) for train, test in published_folds())
    assert np.mean([held_out_rmse(*fit) for fit in fits]) < 0.8828 + RMSE_TOLERANCE


def test_the_learner_does_better_after_a_fit_than_after_one_pass():
    protocol, cut = protocol_of("ml-100k"), 50_000
    earlier, later = select(protocol.events, slice(cut)), select(protocol.events, slice(cut, None))
    predicted = fit_model(ModelSettings(), protocol.rating_scale, earlier, EPOCHS).model.learn(later).predicted
    unfitted = protocol.figures(learner_answers(protocol, ModelSettings(), []), cut).rmse
    assert rating_errors(predicted, later.ratings)[0] < unfitted - RMSE_TOLERANCE


def test_the_fit_on_random_folds_of_movielens_1m():
    results = evaluate_folds(protocol_of("ml-1m").events, (1, 5), ModelSettings(), 5, EPOCHS, False, lambda _: None)
    assert results.rows["stream_rec"]["rmse"] < 0.8324 + RMSE_TOLERANCE
