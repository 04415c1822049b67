import json

import pytest

from stream_rec.config.model import ModelSettings
from stream_rec.errors import StreamRecError
from stream_rec.settings import load_settings
from tests.evaluation.streams import planted, write_log
from tests.harness import run

RATING_BASELINES = {"running_mean", "biases_only", "biased_mf", "textbook_svdpp"}
LIST_BASELINES = {"truncated_svd", "most_popular", "trending", "transitions", "together"}


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_json_is_one_object_on_standard_output(log_file):
    done = run("evaluate", log_file, "--json")
    result = strict_json(done.stdout)
    assert "8,000 events" in done.stderr
    assert [result[name] for name in ("events", "users", "items", "rejected")] == [8_000, 300, 150, 0]
    assert result["baselines"].keys() == RATING_BASELINES | LIST_BASELINES
    assert result["mae"] < result["rmse"] < result["baselines"]["running_mean"]["rmse"]
    assert result["hit_rate_at_10"] > result["baselines"]["most_popular"]["hit_rate_at_10"]
    assert result["baselines"]["trending"]["rmse"] is None


def test_the_table_shows_the_figures_of_the_json(command, log_file):
    result = strict_json(command("evaluate", log_file, "--json", "--no-baselines"))
    assert result["baselines"] == {}
    figures = [f"{result[name]:.4f}" for name in ("rmse", "mae", "hit_rate_at_10", "ndcg_at_10", "coverage")]
    assert ["stream-rec", *figures] in [line.split() for line in command("evaluate", log_file).splitlines()]


def test_clicks_have_no_rmse_and_all_accepted_rows_count(command, tmp_path):
    rows = [f"{user},{item},click" for user, item in zip(*planted(500)[:2], strict=True)]
    path = tmp_path / "clicks.csv"
    path.write_text("\n".join(["user,item,event", *rows, rows[0], "1,2,impression", "1,2,teleport", ""]))
    arguments = "evaluate", path, "--json", "--skip-bad-rows", tmp_path / "bad"
    result, in_folds = strict_json(command(*arguments)), strict_json(command(*arguments, "--folds", 2))
    assert (result["events"], result["rejected"], result["rmse"], result["mae"]) == (502, 1, None, None)
    assert result["baselines"].keys() == LIST_BASELINES | {"own_most_recent", "own_most_frequent"}
    assert (in_folds["rmse"], in_folds["implicit_gain"]) == (None, None)
    assert in_folds["precision_at_10"] > 0


@pytest.mark.parametrize("rows", [["a,x,3"], ["a,x,3"] * 30, ["a,x,1", "b,y,5"], [f"a,{n},4" for n in range(30)]])
def test_tiny_and_dull_logs_are_scored(command, tmp_path, rows):
    path = tmp_path / "log.csv"
    path.write_text("\n".join(["user,item,rating", *rows, ""]))
    result = strict_json(command("evaluate", path, "--json", "--report", tmp_path / "report.html"))
    assert result["events"] == len(rows)
    assert result["hit_rate_at_10"] in (None, 0)


def test_folds(command, log_file):
    result = strict_json(command("evaluate", log_file, "--folds", 3, "--epochs", 6, "--json"))
    assert len(result["loss_by_epoch"]) == 6
    assert result["rmse"] == pytest.approx(sum(fold["rmse"] for fold in result["folds"]) / 3)
    assert result["implicit_gain"] == pytest.approx(result["baselines"]["no_implicit_term"]["rmse"] - result["rmse"])


def test_more_folds_than_pairs_are_refused(command, tmp_path):
    with pytest.raises(StreamRecError, match=r"5 folds need .* there are 3"):
        command("evaluate", write_log(tmp_path / "log.csv", planted(3)), "--folds", 5)


@pytest.mark.parametrize(
    ("report", "cause"), [("other.csv", "must end in"), ("log.html", "being read"), ("no/such.html", "Cannot write")]
)
def test_a_report_never_replaces_a_log_or_fails_late(command, tmp_path, report, cause):
    log = write_log(tmp_path / "log.html", planted(50))
    before = log.read_bytes()
    with pytest.raises(StreamRecError, match=cause):
        command("evaluate", log, "--report", tmp_path / report)
    assert log.read_bytes() == before


def test_tune_mends_poor_settings_and_config_takes_its_file(command, log_file, tmp_path):
    output = tmp_path / "best.toml"
    poor = "--set", "factors=0", "--set", "ranking_factors=0", "--set", "history_length=500"
    result = strict_json(command("tune", log_file, "--output", output, "--trials", 6, "--json", *poor))
    assert (result["trials"], result["improved"]) == (6, True)
    assert result["tuned"]["rmse"] < result["before"]["rmse"]
    assert load_settings(output).subset(ModelSettings) == ModelSettings(**result["settings"])
    assert result["settings"]["history_length"] == 500
    assert "RMSE by number of factors" in output.with_suffix(".html").read_text()
    scores = [
        command("evaluate", log_file, "--json", "--no-baselines", *flags) for flags in (("--config", output), poor)
    ]
    assert strict_json(scores[0])["rmse"] < strict_json(scores[1])["rmse"]
    with pytest.raises(StreamRecError, match="--overwrite"):
        command("tune", log_file, "--output", output)


def test_tune_picks_without_the_later_part(command, tmp_path):
    def tuned(name, events):
        log = write_log(tmp_path / f"{name}.csv", events)
        return strict_json(command("tune", log, "--output", tmp_path / f"{name}.toml", "--trials", 5, "--json"))

    events = planted(2_000)
    first = tuned("first", events)
    events.ratings[1_400:], events.items[1_400:] = events.ratings[:1_399:-1].copy(), events.items[:600]
    second = tuned("second", events)
    assert first["settings"] == second["settings"]
    assert first["tuned"] != second["tuned"]


def test_tune_starts_no_trial_after_its_time(command, log_file, tmp_path):
    result = strict_json(command("tune", log_file, "--output", tmp_path / "t.toml", "--seconds", 0, "--json"))
    assert (result["trials"], result["tuned"], result["improved"]) == (1, result["before"], False)
    assert "Nothing better was found" in (tmp_path / "t.html").read_text()
