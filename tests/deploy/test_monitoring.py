"""The dashboard's queries and the docs' metrics, against a real Prometheus that scrapes real processes."""

import itertools
import math
import re
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import httpx
import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from stream_rec.local import shop
from stream_rec.store.connection import Store
from stream_rec.store.figures.totals import read_figures
from tests.deploy.files import ALERTS, DASHBOARD, PANELS, PROMETHEUS, ROOT, read_yaml
from tests.harness import changed, eventually, free_port, running, send
from tests.programs import program

QUERIES = {(panel["title"], target["refId"]): target["expr"] for panel in PANELS for target in panel["targets"]}
QUIET_SECONDS = 4
"""On each side of the measured round, so that its window holds scrapes from before and after it."""
RATINGS, CLICKS, IMPRESSIONS, PURCHASES, BROKEN, REPEATS, LISTS, REFUSED = 600, 30, 100, 10, 7, 5, 20, 8


def get(url, **parameters):
    with suppress(httpx.TransportError):
        return httpx.get(url, params=parameters, timeout=60)


def play_round(settings, service, number):
    """Every kind of traffic that a panel shows."""
    lists = [get(f"{service}/v1/recommendations", user_id="ana").json() for _ in range(LISTS)]
    assert {get(f"{service}/v1/recommendations", n=0).status_code for _ in range(REFUSED)} == {422}
    ratings = itertools.islice((event for event in shop.events(number) if "rating" in event), RATINGS)
    kinds = Counter(impression=IMPRESSIONS, click=CLICKS, purchase=PURCHASES).elements()
    echoes = [
        {"user_id": f"{number}-{at}", "item_id": "tent", "type": kind, "list_id": lists[0]["list_id"]}
        for at, kind in enumerate(kinds)
    ]
    echoes[0]["event_id"] = number
    send(settings, [*ratings, *echoes, *[echoes[0]] * REPEATS, *[b"{"] * BROKEN])


def start_prometheus(stack, folder, targets):
    """With the deployed configuration, but for the addresses and the pace."""
    config = read_yaml(PROMETHEUS / "prometheus.yml")
    config |= {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}}
    config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
    for job in config["scrape_configs"]:
        job["static_configs"] = [{"targets": targets[job.pop("dns_sd_configs")[0]["names"][0]]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
    server = stack.enter_context(subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder))
    stack.callback(server.terminate)
    eventually(lambda: (ready := get(f"http://{address}/-/ready")) and ready.is_success)

    def ask(query, at=None):
        """Values by their labels' values, or by "" when there are none."""
        answer = get(f"http://{address}/api/v1/query", query=query, time=at or time.time()).json()
        assert answer["status"] == "success", answer
        return {
            " ".join(value for name, value in sorted(found["metric"].items()) if name != "__name__"): float(
                found["value"][1]
            )
            for found in answer["data"]["result"]
        }

    return ask


@pytest.fixture(scope="module")
def scraped(servers, tmp_path_factory):
    program("prometheus")
    settings = servers.new_model()
    service, *consumers = addresses = [f"127.0.0.1:{free_port()}" for _ in range(3)]
    with ExitStack() as stack:
        processes = {}
        for address in addresses:
            command, setting = ("serve", "port") if address == service else ("consume", "metrics_port")
            own = changed(settings, **{setting: int(address.partition(":")[2])})
            processes[address] = psutil.Process(stack.enter_context(running(command, settings=own)).pid)

        def partitions_held():
            pages = [get(f"http://{address}/metrics") for address in consumers]
            return [page and page.text.count("stream_rec_lag_events{") for page in pages]

        eventually(lambda: partitions_held() == [2, 2])
        eventually(lambda: (ready := get(f"http://{service}/readyz")) and ready.is_success)
        # A counter's first step is invisible to `rate`, so each takes it before Prometheus starts.
        for number in (1, 2):
            play_round(settings, f"http://{service}", number)
        targets = {"consumer": consumers, "service": [service]}
        ask = start_prometheus(stack, tmp_path_factory.mktemp("prometheus"), targets)

        def scraped_after(moment):
            eventually(lambda: time.sleep(0.1) or ask(f"count(timestamp(up == 1) > {moment})") == {"": 3})
            return time.time()

        def cpu_seconds():
            return {address: sum(process.cpu_times()[:2]) for address, process in processes.items()}

        began, cpu_before = scraped_after(0), cpu_seconds()
        scraped_after(began + QUIET_SECONDS)
        play_round(settings, f"http://{service}", 3)
        ended = scraped_after(time.time() + QUIET_SECONDS)
        window = math.floor(ended - began)

        def panel(title, target="A"):
            return ask(re.sub(r"\$__(rate_interval|range)", f"{window}s", QUERIES[title, target]), ended)

        with closing(Store(settings)) as store:
            figures = read_figures(store)
        yield SimpleNamespace(
            values={key: panel(*key) for key in QUERIES},
            ask=ask,
            window=window,
            figures=figures,
            topic=settings.topics[0],
            service=service,
            consumers=consumers,
            memory={address: process.memory_info().rss for address, process in processes.items()},
            cpu={address: seconds - cpu_before[address] for address, seconds in cpu_seconds().items()},
        )


class Between:
    def __init__(self, low, high):
        self.low, self.high = low, high

    def __eq__(self, value):
        return self.low <= value <= self.high

    def __repr__(self):
        return f"{self.low} to {self.high}"


def test_every_panel_shows_the_right_values(scraped):
    def estimate(count):
        """Prometheus stretches what it saw between the first and last scrapes over the whole window."""
        return Between(count * 0.99, count * 1.45)

    def rate(count):
        return estimate(count / scraped.window)

    def by_process(values):
        return {
            f"{address} stream-rec-{'service' if address == scraped.service else 'consumer'}": value
            for address, value in values.items()
        }

    figures, learned = scraped.figures, RATINGS + CLICKS + IMPRESSIONS + PURCHASES
    all_messages = learned + REPEATS + BROKEN
    expected = {
        "Consumers": [{"": 2}],
        "Users": [{"": figures.users}],
        "Items": [{"": figures.items}],
        "Learned a second": [{"": rate(learned)}],
        "Lag": [{"": 0}],
        "Rejected": [{"": estimate(BROKEN)}],
        "Rating error": [{"": figures.rolling_rmse}, {"": figures.rolling_baseline_rmse}, {"": figures.rolling_mae}],
        "Hit rate at 10": [{"": figures.rolling_hit_rate}, {"": figures.rolling_trending_hit_rate}],
        "Click-through by variant": [{"default": CLICKS / IMPRESSIONS}],
        "Conversion by variant": [{"default": PURCHASES / IMPRESSIONS}],
        "Messages by outcome": [{"learned": rate(learned), "skipped": rate(REPEATS), "rejected": rate(BROKEN)}],
        "Learned by type": [
            {
                "rating": rate(RATINGS),
                "click": rate(CLICKS),
                "impression": rate(IMPRESSIONS),
                "purchase": rate(PURCHASES),
            }
        ],
        "Messages by consumer": [dict.fromkeys(scraped.consumers, Between(1, all_messages / scraped.window))],
        "Lag by partition": [{f"{partition} {scraped.topic}": 0 for partition in range(4)}],
        "Event to commit": [{"": Between(0.0005, 60)}] * 2,
        "Time since progress": [by_process(dict.fromkeys(scraped.consumers, Between(-1, scraped.window)))],
        "Requests by route": [{"/v1/recommendations": rate(LISTS + REFUSED)}],
        "Request time": [{"/v1/recommendations": Between(0.0001, 60)}],
        "Refused requests": [{"422": rate(REFUSED)}],
        "Memory": [by_process({address: pytest.approx(size, rel=0.1) for address, size in scraped.memory.items()})],
        "CPU": [by_process({at: Between(0.001, 1.5 * used / scraped.window) for at, used in scraped.cpu.items()})],
    }
    assert scraped.values == {
        (title, target): values for title, each in expected.items() for target, values in zip("ABC", each, strict=False)
    }
    assert sum(scraped.values["Messages by consumer", "A"].values()) == rate(all_messages)
    assert scraped.values["Event to commit", "A"][""] < scraped.values["Event to commit", "B"][""]


def test_only_the_dead_letters_raise_an_alert(scraped):
    def firing():
        return scraped.ask('count by (alertname) (ALERTS{alertstate="firing"})')

    assert eventually(firing) == {"StreamRecDeadLetters": 1}


def test_the_docs_list_the_metrics_that_are_served(scraped):
    def served(address):
        families = text_string_to_metric_families(get(f"http://{address}/metrics").text)
        return {
            (
                family.name + "_total" * (family.type == "counter"),
                family.type,
                frozenset(label for sample in family.samples for label in sample.labels) - {"le"},
            )
            for family in families
            if family.name.startswith("stream_rec_") and not family.name.endswith("_created")
        }

    def listed(heading):
        section = (ROOT / "docs" / "monitoring.md").read_text().partition(f"### {heading}")[2].partition("\n#")[0]
        rows = re.findall(r"^\| `(\w+)` \| (\w+) \|(.*?)\|", section, re.M)
        return {(name, kind, frozenset(re.findall(r"\w+", labels))) for name, kind, labels in rows}

    shared, consumer, service = map(listed, ("From every process", "From each consumer", "From each service"))
    assert served(scraped.consumers[0]) == shared | consumer
    assert served(scraped.service) == shared | service
    watched = {name for rule in ALERTS for name in re.findall(r"stream_rec_\w+", rule["expr"])}
    assert watched <= {name for name, _, _ in shared | consumer | service}


def test_panels_have_their_own_ids_and_places_and_the_chosen_data_source():
    panels = DASHBOARD["panels"]
    cells = [
        (x, y)
        for place in (panel["gridPos"] for panel in panels)
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) < 24
    assert len({panel["id"] for panel in panels}) == len(panels)
    (variable,) = DASHBOARD["templating"]["list"]
    assert {panel["datasource"]["uid"] for panel in PANELS} == {f"${{{variable['name']}}}"}
