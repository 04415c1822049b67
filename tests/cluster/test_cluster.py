"""Everything works across the nodes of a real Cluster, on Redis and on Valkey."""

import time
from contextlib import closing
from itertools import count, islice

import polars as pl
import pytest

from consumers.learning import transfers
from consumers.upkeep import expiry
from stream_rec.store.admin.backup import back_up
from stream_rec.store.admin.restore import restore
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from stream_rec.store.keys import shard_of, user_key
from tests.faults.audit import audit, audit_topic, await_caught_up, await_progress, stored_counts
from tests.faults.traffic import Traffic, messages
from tests.harness import changed, consuming, eventually, run, send
from tests.pipeline.messages import click, sign_in
from tests.pipeline.stored import contents, history, keys_in
from tests.programs import program
from tests.redis_cluster import RedisCluster
from tests.service.serving import serving


def values(length):
    return [value for _, value in islice(messages(0), length)]


@pytest.fixture(scope="module", params=["Redis", "Valkey"])
def cluster(request, tmp_path_factory):
    server = program("valkey-server") if request.param == "Valkey" else None
    with closing(RedisCluster(tmp_path_factory.mktemp("cluster"), with_replicas=True, program=server)) as running:
        yield running


@pytest.fixture
def spread(settings, cluster):
    """Any node will do, even a replica."""
    return changed(settings, redis=f"redis://127.0.0.1:{cluster.nodes[-1].port}")


def test_writes_lists_sign_ins_and_erasures(spread, cluster):
    with consuming(spread), serving(spread) as api:
        api.put("items", [{"item_id": f"item-{n}", "title": f"Item {n}"} for n in range(50)])
        api.post("events", [click(f"cookie-{n}", f"item-{n}") for n in range(50)])
        api.post("events", [sign_in(f"user-{n}", f"cookie-{n}") for n in range(50)])
        api.delete("users", user_id="user-7")
        histories = [api.get("users", user_id=f"user-{n}")["history"] for n in range(50)]
        assert [[entry["title"] for entry in own] for own in histories] == [[f"Item {n}"] * (n != 7) for n in range(50)]
        assert (api.get("status")["users"], len(api.ids("recommendations", user_id="user-1"))) == (49, 10)
        for number in range(20):  # Whichever shards the item and the user are in, the next read has the write.
            api.put("items", {"item_id": f"item-{number}", "available": False})
            assert f"item-{number}" not in api.ids("recommendations", user_id=f"user-{number + 20}", n=50)
    assert all(node.client.keys(f"{spread.key_prefix}:*") for node in cluster.masters)


def test_a_backup_moves_a_model_to_a_cluster_and_back_and_fit_and_export_work_there(settings, spread, tmp_path):
    sent = values(4_000)
    with consuming(settings):
        send(settings, sent[:2_000])
    back_up(Store(settings), tmp_path / "from one")
    restore(Store(spread), tmp_path / "from one")
    assert contents(spread) == contents(settings)
    with consuming(spread := changed(spread, group=f"{spread.group}-moved")):
        send(spread, sent[2_000:3_000])
        for command in (("fit", "--epochs", 1), ("export", tmp_path / "export")):
            result = run(*command, settings=spread)
            assert result.returncode == 0, result.stderr
        send(spread, sent[3_000:])
    assert len(pl.read_parquet(tmp_path / "export/items.parquet")) > 250
    back_up(Store(spread), tmp_path / "from three")
    restore(Store(settings), tmp_path / "from three")
    audit(settings, sent)


def test_a_master_dies_with_its_replica_behind_and_slots_move_to_a_new_node(spread, cluster):
    keys = Store(spread).keys
    with consuming(spread), serving(spread) as api, closing(Traffic(spread, seed=0)) as traffic:
        await_progress(spread, partitions=4)
        cluster.cut_off_replica(master := cluster.owner(keys[0].meta))
        for _ in range(3):
            await_progress(spread, partitions=4)
        cluster.fail_over(master)
        await_progress(spread, partitions=4)
        newcomer, owners = cluster.add_master(), {own.meta: cluster.owner(own.meta) for own in keys[::8]}
        for key in owners:
            cluster.move_slot(key, newcomer, pause=lambda: time.sleep(0.02))
        await_progress(spread, partitions=4)
        eventually(lambda: api.http.get("/v1/recommendations", params={"user_id": "user-0"}).is_success)
        for key, owner in owners.items():
            cluster.move_slot(key, owner)
        cluster.remove_master(newcomer)
        traffic.close()
        await_caught_up(spread)
    assert audit_topic(spread, traffic) > 500


@pytest.mark.parametrize("lost", ["visitors", "users"])
def test_shards_that_lose_everything_long_after_a_sign_in_learn_it_again_once(stack, monkeypatch, lost):
    monkeypatch.setattr(transfers, "HOLD_SECONDS", 0.5)
    monkeypatch.setattr(transfers, "RECEIPT_SECONDS", 1)
    monkeypatch.setattr(expiry, "RECEIPT_SECONDS", 0)
    store = Store(stack)

    def shard(name):
        return shard_of(user_key(store.manifest().secret, name))

    cookie = next(name for number in count() if shard(name := f"cookie-{number}") != shard("ana"))
    send(stack, [click(cookie, item) for item in "aab"])
    send(stack, [click("ana", "b", anonymous_id=cookie)])
    eventually(lambda: "expiring" not in contents(stack))
    emptied = shard(cookie if lost == "visitors" else "ana")
    store.call(emptied, "UNLINK", *keys_in(store, emptied))
    await_caught_up(stack)
    assert (history(stack, "ana"), history(stack, cookie)) == ({"a": 2, "b": 2}, None)
    assert (stored_counts(store)[1], read_figures(store).events_learned) == ({"a": 2, "b": 2}, 4)
