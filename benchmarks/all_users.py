"""`recommend --all`, from its start to its exit, beside a loop that asks the service for each user's list in turn."""

import argparse
import http.client
import json
import tempfile
import time
from pathlib import Path

from benchmarks.serving_setup import learned_model, stored
from stream_rec.client import Client
from tests.harness import run
from tests.service.serving import serving_process

_LOOPED_USERS = 3_000
"""A loop's cost for each user does not depend on how many there are."""


def looped(ask):
    ask("0")
    start = time.perf_counter()
    for user in range(_LOOPED_USERS):
        json.dumps(ask(str(user)))
    return _LOOPED_USERS / (time.perf_counter() - start)


def compare(users, items):
    with stored(learned_model(users, items)) as settings, tempfile.TemporaryDirectory() as folder:
        with serving_process(settings) as api, Client(str(api.http.base_url)) as client:
            connection = http.client.HTTPConnection(api.http.base_url.host, api.http.base_url.port)

            def bare(user_id):
                connection.request("GET", f"/v1/recommendations?user_id={user_id}")
                return json.load(connection.getresponse())

            loops = looped(client.recommend), looped(bare)
        start = time.perf_counter()
        run("recommend", "--all", "--output", output := Path(folder, "lists.jsonl"), settings=settings, timeout=3_600)
        ours = users / (time.perf_counter() - start)
        assert output.read_bytes().count(b"\n") == users
    return f"| {users:,} | {items:,} | {ours:,.0f} |" + "".join(f" {loop:,.0f} | {ours / loop:.1f} |" for loop in loops)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--items", type=int, default=10_000)
    given = parser.parse_args()
    print("| Users | Items | Ours, lists/s | A loop with `Client` | Ratio | A loop with `http.client` | Ratio |")
    print("|--:" * 7 + "|")
    for users in given.users:
        print(compare(users, given.items), flush=True)


if __name__ == "__main__":
    main()
