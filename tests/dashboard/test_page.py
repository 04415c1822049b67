"""The page in headless Chromium."""

import re
import subprocess
from contextlib import ExitStack, closing, contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from stream_rec.local.broker import Broker
from stream_rec.local.redis_server import RedisServer
from tests.dashboard.filling import describe, listed
from tests.harness import Servers, changed, consuming, eventually, free_port, running, send
from tests.programs import program
from tests.service.serving import is_ready, serving

MARKUP = '<img src=x onerror="document.title=\'hit\'"></p><b id="hit">&amp; \'"?#%'


def test_it_opens_on_live_figures_a_recent_user_and_the_map(visit, shop_site):
    page, status = visit(shop_site.client), shop_site.client.get("/v1/status").json()
    expect(page.locator("#state")).to_have_text("Live")
    expect(page.locator("#note")).to_have_text("A <b>generated</b> stream")
    expect(page.locator("#totals")).to_contain_text(f"{status['events_learned']:,} events")
    expect(page.locator("#rmse .value")).to_have_text(f"{status['rolling_rmse']:.3f}")
    expect(page.locator("#rmse .baseline")).to_have_text(f"Biases only {status['rolling_baseline_rmse']:.3f}")
    for part, name in (("value", "rolling_hit_rate"), ("baseline", "rolling_trending_hit_rate")):
        shown = re.search(r"([\d.]+)%", page.locator(f"#hit-rate .{part}").text_content())[1]
        assert float(shown) == pytest.approx(100 * status[name], abs=0.051)
    expect(page.locator("#lag .value")).to_have_text("0")
    expect(page.locator("#throughput .value")).to_have_text("0")
    expect(page.locator("#welcome")).to_be_hidden()

    expect(page.locator("#list li")).to_have_count(8)
    user_id = page.locator("#user-id").input_value()
    answer = shop_site.client.get("/v1/recommendations", params={"user_id": user_id, "n": 8, "explain": True}).json()
    history = shop_site.client.get("/v1/users", params={"user_id": user_id}).json()["history"]
    assert listed(page) == [item["item_id"] for item in answer["items"]]
    expect(page.locator("#history .name")).to_have_text([entry["title"] for entry in history[:50]])
    for place, item in enumerate(answer["items"]):
        for reason in item["because"]:
            expect(page.locator("#list .detail").nth(place)).to_contain_text(reason["title"])
    expect(page.locator("#map .listed")).to_have_count(8)
    expect(page.locator("#map .chosen")).to_have_attribute("data-tip", user_id)
    expect(page.locator("#map-labels")).to_contain_text("Coffee")

    page.get_by_role("button", name="Another user").click()
    expect(page.locator("#user-id")).not_to_have_value(user_id)
    someone = page.locator("#map-users path").first
    someone.dispatch_event("click")
    expect(page.locator("#user-id")).to_have_value(someone.get_attribute("data-key"))


def test_a_new_user_clicks_buys_and_rates_and_the_list_follows(visit, shop_site):
    page = visit(shop_site.client)
    page.get_by_role("button", name="Start as a new user").click()
    expect(page.locator("#history-size")).to_have_text("new user")
    acted_on = []
    for button in ("Click", "Buy", "Rate 4"):
        expect(page.locator("#list")).not_to_have_attribute("aria-busy", "true")
        page.locator("#list li").first.hover()
        acted_on.insert(0, listed(page)[0])
        page.locator("#list li").first.get_by_role("button", name=button).click()
        expect(page.locator("#history li")).to_have_count(len(acted_on))
        assert len(listed(page)) == 8
        assert not set(acted_on) & set(listed(page))
    expect(page.locator("#receipt")).to_contain_text("Rating of 4 for")
    expect(page.locator("#list")).to_contain_text("Because of")
    user = shop_site.client.get("/v1/users", params={"user_id": page.locator("#user-id").input_value()}).json()
    assert [entry["item_id"] for entry in user["history"]] == acted_on
    assert [entry["rating"] for entry in user["history"]] == [4, None, None]
    assert user["history"][1]["weight"] > user["history"][2]["weight"]


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (820, "light"), (1440, "dark")])
def test_it_fits_the_window_and_follows_the_colour_scheme(visit, shop_site, width, scheme):
    page = visit(shop_site.client, viewport={"width": width, "height": 900}, color_scheme=scheme)
    expect(page.locator("#map .chosen")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == (scheme == "dark")


def test_the_policy_allows_only_our_own_files_and_no_markup_from_scripts(browser, shop_site):
    with browser.new_context() as context:
        page = context.new_page()
        policy = page.goto(str(shop_site.client.base_url)).headers["content-security-policy"]
        sources = {source for directive in policy.split(";") for source in directive.split()[1:]}
        assert policy.startswith("default-src 'none'")
        assert sources == {"'none'", "'self'", "'script'"}
        with pytest.raises(Exception, match="Trusted"):
            page.evaluate("document.body.innerHTML = '<b>markup</b>'")


def test_markup_in_titles_ids_categories_and_causes_stays_text(visit, settings):
    items = [f"{MARKUP} item {number}" for number in range(6)]
    with consuming(settings), serving(changed(settings, exploration=0)) as api:
        describe(settings, [{"item_id": item, "title": f"{item}!", "categories": [MARKUP]} for item in items[1:]])
        describe(settings, [{"item_id": "long", "title": "W" * 1000}])
        clicks = [(user, item) for user in range(30) for item in items]
        clicks += [(-user, f"plain-{item}") for user in range(1, 26) for item in range(30)]
        send(
            settings,
            [
                {"user_id": user, "item_id": item, "type": "click"}
                for user, item in sorted(clicks, key=lambda click: abs(click[0]))
            ],
            at_once=100,
        )
        send(settings, [{"user_id": MARKUP, "item_id": items[0], "type": "click"}])
        send(settings, [{"user_id": 1, "item_id": 1, "type": MARKUP[:30]}] * 3 + [b"{"])
        page = visit(api.http, viewport={"width": 400, "height": 900})
        expect(page.locator("#map .chosen")).to_be_visible()
        page.get_by_label("User", exact=True).fill(MARKUP)
        page.get_by_role("button", name="Show").click()
        expect(page.locator("#history .name")).to_have_text([items[0]])
        expect(page.locator("#list")).to_contain_text(f"Because of {items[0]}")
        page.locator("#list li", has_text=f"{items[1]}!").get_by_role("button", name="Buy").click()
        expect(page.locator("#receipt")).to_contain_text(f"Purchase of {items[1]}! learned")
        expect(page.locator("#rejects li")).to_have_count(2)
        expect(page.locator("#rejects li", has_text="<img src=x onerror=").locator(".times")).to_contain_text("3")
        expect(page.locator("#map .chosen")).to_have_attribute("data-tip", MARKUP)
        expect(page.locator("#map-labels")).to_contain_text(MARKUP[:10])
        page.locator("#map-items circle").first.dispatch_event("pointerover")
        expect(page.locator("#map-tip")).to_contain_text(MARKUP)
        page.locator("#history .name").first.click()
        expect(page.locator("#item dl").first).to_contain_text(MARKUP)
        page.get_by_label("Name", exact=True).fill(MARKUP)
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#scenario-choice option")).to_have_text(["New scenario", MARKUP])
        assert page.locator("main img, #hit").count() == 0
        assert page.title() == "stream-rec"
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_an_empty_model_behind_keys_fills_as_the_page_says(visit, servers):
    program("curl")
    variants = {"ranked": {}, "popular": {"strategy": "trending"}}
    settings = servers.new_model(rating_scale=(1, 10), admin_keys=["admin"], read_keys=["reader"], variants=variants)
    with serving(settings) as api:
        page = visit(api.http)
        for key, refusal in (("wrong", "does not know"), ("reader", "only read"), ("admin", None)):
            expect(page.locator("main")).to_be_hidden()
            page.get_by_label("admin key").fill(key)
            page.get_by_role("button", name="Open").click()
            if refusal:
                expect(page.locator("#key-fault")).to_contain_text(refusal)
        expect(page.locator("#rmse")).to_contain_text("No rating yet")
        expect(page.locator("#map-empty")).to_be_visible()
        expect(page.locator("#variants tbody th")).to_have_text(list(variants))

        for command in page.locator("#first-item, #first-event").all_text_contents():
            subprocess.run(f"ADMIN_KEY=admin; {command} --fail --silent", shell=True, check=True)
        expect(page.locator("#lag .value")).to_have_text("2")
        expect(page.locator("#fault")).to_contain_text("no consumer takes them")
        with consuming(settings):
            expect(page.locator("#state")).to_have_text("Live")
            expect(page.locator("#welcome")).to_be_hidden()
            expect(page.locator("#history .detail")).to_contain_text("rated 10")
            expect(page.locator("#history .name")).to_have_text("Blue mug")
            expect(page.locator("#rmse .caption")).to_have_text("1 rating: too few to judge")
            expect(page.locator(".gain")).to_have_count(0)

            answer = api.http.get("/v1/recommendations?user_id=ana", headers={"X-API-Key": "reader"}).json()
            echo = {"item_id": "tent", "list_id": answer["list_id"]}
            kinds = ["impression", *["click"] * 10, *["impression"] * 99]
            events = [{"user_id": at, "type": kind, **echo} for at, kind in enumerate(kinds)]
            row = page.locator("#variants tr", has_text=answer["variant"])
            send(settings, events[:4])
            expect(row.locator("td").nth(1)).to_have_text("3 clicks too few impressions for a rate")
            send(settings, events[4:])
            expect(row.locator("td")).to_have_text(
                ["100", "10.00% 5.52% to 17.44%, from 10 clicks", "0.00% 0.00% to 3.70%, from 0 conversions"]
            )
            expect(page.locator("#list .stars button").last).to_have_attribute("aria-label", "Rate 10")

        page.reload()
        page.get_by_role("button", name="Forget key").click()
        expect(page.get_by_label("admin key")).to_be_visible()


def test_it_names_the_server_that_is_away_and_recovers(visit, tmp_path):
    @contextmanager
    def reported(state, cause):
        expect(page.locator("#state")).to_have_text(state)
        expect(page.locator("#fault")).to_contain_text(cause)
        yield
        expect(page.locator("#state")).to_have_text("Live")
        expect(page.locator("#fault")).to_be_hidden()

    port, redis_port = free_port(), free_port()
    listening = ("--bind", "127.0.0.1", "--port", str(redis_port))
    with closing(Broker()) as broker, ExitStack() as redis, ExitStack() as service:
        redis.enter_context(closing(RedisServer(tmp_path, listening)))
        settings = Servers(broker.address, f"redis://127.0.0.1:{redis_port}", broker).new_model(port=port)
        service.enter_context(running("serve", settings=settings))
        with httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:
            eventually(lambda: is_ready(client))
        page = visit(client)

        broker.control("broker_set_down", 1)
        with reported("Kafka is away", "Lists are still served"):
            broker.control("broker_set_up", 1)
        redis.close()
        with reported("Reconnecting", "Cannot reach Redis"):
            redis.enter_context(closing(RedisServer(tmp_path, listening)))
        service.close()
        with reported("Reconnecting", "The service does not answer"):
            page.get_by_role("button", name="Start as a new user").click()
            expect(page.locator("#receipt")).to_have_text("The service does not answer.")
            service.enter_context(running("serve", settings=settings))
        expect(page.locator(".bad")).to_have_count(0)
        expect(page.locator("#history-size")).to_have_text("new user")
