"""One log gives one result, however it arrives."""

import polars as pl
import pytest

from stream_rec.logs.reader import read_log
from stream_rec.logs.replay import replay_log
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from tests.harness import consuming, send


def test_live_by_replay_and_with_a_restart_halfway(servers, real_logs):
    log = read_log([real_logs / "ml-1m/ratings.dat"])
    rows = pl.concat(log.in_time_order())
    events = rows.select(user_id="user", item_id="item", rating="rating", timestamp="time").to_dicts()
    live, replayed, restarted = models = [servers.new_model(rolling_window=len(events)) for _ in range(3)]
    with consuming(live):
        send(live, events, at_once=2_000)
    with consuming(replayed):
        replay_log(log, replayed, wait=True)
    for half in (events[:500_000], events[500_000:]):
        with consuming(restarted):
            send(restarted, half, at_once=2_000)
    first, *others = (read_figures(Store(settings)) for settings in models)
    assert first[:5] == (1_000_209, 0, 0, 6_040, 3_706)
    for figures in others:
        assert figures[:5] == first[:5]
        assert figures.rolling_rmse == pytest.approx(first.rolling_rmse, abs=0.002)
