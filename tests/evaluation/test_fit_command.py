"""`fit` against a real Redis, with a real consumer going on from it."""

import json

import pytest

from stream_rec.config.model import ModelSettings
from stream_rec.contracts.event_rules import EventRules
from stream_rec.errors import StreamRecError
from stream_rec.logs.reader import read_log
from stream_rec.model import scoring
from stream_rec.model.offline.batch_fit import fit_model
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from tests.evaluation.streams import planted, write_log
from tests.harness import changed, consuming, environment, send
from tests.pipeline.stored import contents, history, stored_user


def test_the_stored_model_is_the_measured_one_and_consumers_go_on_from_it(command, log_file, settings):
    result = json.loads(command("fit", log_file, "--epochs", 4, "--json", env=environment(settings)))
    events, user_ids, _ = read_log([log_file]).arrays()
    model, losses = fit_model(ModelSettings(), EventRules().rating_scale, events, 4)
    assert (result["events"], result["loss_by_epoch"]) == (8_000, losses)
    item_cache, user = stored_user(settings, user_ids[5])
    assert scoring.predict_all(item_cache.model, user).tolist() == scoring.predict_all(model, model.user(5)).tolist()
    assert (
        scoring.query(item_cache.model, user, now=0.0).vector.tolist()
        == scoring.query(model, model.user(5), now=0.0).vector.tolist()
    )

    before = history(settings, user_ids[5])
    with consuming(settings):
        send(settings, [{"user_id": user_ids[5], "item_id": "new", "rating": 0.5}])
    assert history(settings, user_ids[5]) == before | {"new": 1}
    assert read_figures(Store(settings)).events_learned == 8_001


def test_a_live_model_is_replaced_only_when_told_and_keeps_its_settings_and_events(command, log_file, settings):
    with consuming(changed(settings, weights={"share": 0.6}, rating_scale=(0, 10))):
        send(settings, [{"user_id": "ana", "item_id": "tea", "type": "share"}])
    before = contents(settings)
    with pytest.raises(StreamRecError, match="--overwrite"):
        command("fit", log_file, env=environment(settings))
    assert contents(settings) == before

    command("fit", log_file, "--overwrite", "--weight", "gift=1", "--set", "factors=8", env=environment(settings))
    stored = Store(settings).manifest().settings
    assert (stored.weights, stored.rating_scale, stored.factors) == ({"share": 0.6, "gift": 1}, (0, 10), 8)
    assert history(settings, "ana") == {"tea": 1}


def test_a_log_on_another_scale_brings_its_own(command, tmp_path, settings):
    events = planted(500)
    log = write_log(tmp_path / "log.csv", events._replace(ratings=events.ratings * 25 - 25))
    assert "scale 0:100" in command("fit", log, env=environment(settings))
    assert Store(settings).manifest().settings.rating_scale == (0, 100)
