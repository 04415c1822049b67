import pytest

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import consumer_config, producer_config
from stream_rec.settings import load_settings
from stream_rec.store.connection import Store


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "settings.toml").write_text(text, encoding="utf-8")
        return tmp_path / "settings.toml"

    return write


def test_a_flag_beats_a_variable_which_beats_the_file(config, monkeypatch):
    monkeypatch.setenv("STREAM_REC_PORT", "2")
    monkeypatch.setenv("STREAM_REC_GROUP", "variable")
    settings = load_settings(config('port = 1\ngroup = "file"\nstep = "sgd"'), port=3, group=None)
    assert (settings.port, settings.group, settings.step) == (3, "variable", "sgd")
    assert settings.model_fields_set == {"port", "group", "step"}


def test_a_misspelled_variable_is_refused_but_a_strangers_is_not(monkeypatch):
    monkeypatch.setenv("STREAM_REC_SERVICE_HOST", "set by Kubernetes")
    assert load_settings().host == "127.0.0.1"
    monkeypatch.setenv("STREAM_REC_ADMIN_KEY", "secret")
    with pytest.raises(StreamRecError, match="Did you mean admin_keys"):
        load_settings()


def test_a_file_saved_on_windows(config):
    assert load_settings(config("\ufeffrating_scale = [0, 10]\r\n")).rating_scale == (0, 10)


def test_lists_and_scales_as_people_type_them(monkeypatch):
    monkeypatch.setenv("STREAM_REC_TOPICS", "clicks, orders")
    monkeypatch.setenv("STREAM_REC_RATING_SCALE", "-10:10")
    settings = load_settings()
    assert (settings.topics, settings.rating_scale) == (["clicks", "orders"], (-10, 10))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("factor = 3", "settings.toml: factor: no such setting. Did you mean factors"),
        ('rating_scale = "1-5"', "must be LOW:HIGH"),
        ('rating_scale = "5:1"', "LOW under HIGH"),
        ("hide_seconds = {wink = 1}", "unknown type: wink"),
        ('topics = ["a"]\ndead_letter_topic = "a"', "must not be one of the topics"),
        ("port = ", "Cannot read the settings"),
    ],
)
def test_a_bad_file_names_the_cause(config, text, cause):
    with pytest.raises(StreamRecError, match=cause):
        load_settings(config(text))


def test_librdkafka_settings_pass_through_but_cannot_turn_safety_off(config):
    text = '[kafka_options]\nsasl.password = "hunter2"\n"auto.offset.reset" = "latest"\n"session.timeout.ms" = 7000'
    settings = load_settings(config(text))
    assert producer_config(settings)["sasl.password"] == "hunter2"
    assert consumer_config(settings)["session.timeout.ms"] == 7000
    assert consumer_config(settings)["auto.offset.reset"] == "error"
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    "url", ["redis://:hunter2/x@127.0.0.1", "http://:hunter2@127.0.0.1", "redis://:hunter2#@127.0.0.1"]
)
def test_a_bad_redis_url_does_not_show_its_password(url):
    with pytest.raises(StreamRecError, match="percent-encoded") as caught:
        Store(load_settings(redis=url))
    assert "hunter2" not in str(caught.value)
