"""The public logs on which lists are measured, each with its catalogue if it has one."""

import gzip
import json

import numpy as np
import polars as pl

from benchmarks.real_logs import folder, protocol_of
from stream_rec.contracts.event_rules import EventRules
from stream_rec.evaluation.protocol import ItemData, Protocol
from stream_rec.logs.catalog import read_catalog
from stream_rec.logs.frames import read_frame
from stream_rec.logs.reader import read_log

LOGS = ("taobao", "groceries", "deskdrop", "ml-1m", "movietweetings")
SEQUENCES = ("amazon-beauty", "amazon-office")


def with_catalog(name):
    if name == "deskdrop":
        return protocol_of(name)
    if name == "groceries":
        log, catalog = _groceries()
    elif name == "taobao":
        log, catalog = read_log([folder() / name / "events.csv.gz"]), items_of(name)
    else:
        log, catalog = read_log([folder() / name / "ratings.dat"]), list(read_catalog(folder() / name / "movies.dat"))
    events, _, item_ids = log.arrays()
    return Protocol(events, log.rating_scale, ItemData(item_ids, catalog))


def _groceries():
    lines, products = (
        pl.read_parquet(folder() / "groceries" / f"{name}.parquet") for name in ("transactions", "products")
    )
    lines = lines.select(
        user="household_id", item="product_id", type=pl.lit("purchase"), timestamp="transaction_timestamp"
    )
    catalog = [
        {
            "item_id": str(product["product_id"]),
            "title": product["product_type"],
            "categories": [*filter(None, [product["product_category"]])],
            "properties": {"brand": str(product["manufacturer_id"])},
        }
        for product in products.iter_rows(named=True)
    ]
    return read_frame(lines, {}, EventRules()), catalog


def items_of(name):
    with gzip.open(folder() / name / "items.jsonl.gz", "rt", encoding="utf-8") as file:
        return list(map(json.loads, file))


def leave_last_out(name):
    """A frame of all but each user's last purchase, and those last ones. Users' steps are interleaved at random."""
    with gzip.open(folder() / name / "sequences.txt.gz", "rt") as file:
        users = pl.DataFrame([{"user_id": words[0], "item_id": words[1:]} for words in map(str.split, file)])
    rows = users.explode("item_id").with_columns(steps_left=pl.int_range(pl.len(), 0, -1).over("user_id"))
    earlier = rows.filter(pl.col("steps_left") > 1)
    order = np.argsort(np.random.default_rng(1).random(len(earlier)) - earlier["steps_left"].to_numpy())
    return earlier[order].select("user_id", "item_id", type=pl.lit("purchase")), rows.filter(steps_left=1)
