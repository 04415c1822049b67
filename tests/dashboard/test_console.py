"""Working in the page: acting as a user, trying rules, looking items up."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.dashboard.filling import describe, listed
from tests.harness import environment, free_port, ready, running, send


def history_of(site, user_id):
    return site.client.get("/v1/users", params={"user_id": user_id}).json()["history"]


def first_button(page, name):
    expect(page.locator("#list")).not_to_have_attribute("aria-busy", "true")
    return page.locator("#list li").first.get_by_role("button", name=name)


def test_a_double_click_buys_once_and_a_reload_keeps_the_user(visit, shop_site):
    page = visit(shop_site.client)
    page.get_by_role("button", name="Start as a new user").click()
    expect(page.locator("#history-size")).to_have_text("new user")
    user_id = page.locator("#user-id").input_value()
    first_button(page, "Buy").dblclick(delay=150)
    expect(page.locator("#receipt")).to_contain_text(f"learned for {user_id}")
    first_button(page, "Buy")
    assert [entry["events"] for entry in history_of(shop_site, user_id)] == [1]
    for same in (page, visit(shop_site.client, page.url[page.url.index("#") :])):
        same.reload()
        expect(same.locator("#acting b")).to_have_text(user_id)
        expect(same.locator("#history .detail")).to_have_text("bought · just now")


def test_no_event_goes_to_a_user_whose_id_has_been_typed_over(visit, shop_site):
    page = visit(shop_site.client, "#user=before")
    expect(page.locator("#list li")).to_have_count(8)
    page.get_by_label("User", exact=True).fill("after")
    first_button(page, "Buy").click()
    expect(page.locator("#receipt")).to_contain_text("Nothing was sent")
    expect(page.locator("#acting b")).to_have_text("after")
    assert history_of(shop_site, "before") == history_of(shop_site, "after") == []


@pytest.mark.parametrize("by_touch", [False, True])
def test_the_list_says_when_it_is_paused_and_goes_on_afterwards(visit, shop_site, by_touch):
    user_id = f"pointing-{by_touch}"
    page = visit(shop_site.client, f"#user={user_id}", has_touch=by_touch)
    row = page.locator("#list .detail").first
    row.tap() if by_touch else row.hover()
    expect(page.locator("#paused")).to_be_visible()
    send(shop_site.settings, [{"user_id": user_id, "item_id": "classic-tent", "type": "view"}])
    if not by_touch:
        page.locator("h1").hover()
    expect(page.locator("#history .name")).to_have_text("Classic tent")
    expect(page.locator("#paused")).to_be_hidden()


@pytest.mark.parametrize("width", [360, 1280])
def test_long_titles_and_whole_histories_can_be_read(visit, shop_site, width):
    items = [{"item_id": f"long-{at}-" + "x" * 60, "title": "A very long title " * 9} for at in range(60)]
    describe(shop_site.settings, [item | {"available": False} for item in items])
    send(shop_site.settings, [{"user_id": "reader", "item_id": item["item_id"], "type": "view"} for item in items])
    page = visit(shop_site.client, "#user=reader", viewport={"width": width, "height": 800})
    page.get_by_role("button", name="Show all 60").click()
    expect(page.locator("#history li")).to_have_count(60)
    expect(page.locator("#history li").last).to_contain_text("x" * 60)
    cut = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth + 1).length"
    assert page.locator("li p, li div, html").evaluate_all(cut) == 0


def test_a_flood_of_rejects_shows_on_the_first_screen_and_hides_no_other_kind(visit, shop_site):
    flood = [{"user_id": at, "item_id": "a", "rating": 100 + at} for at in range(5_000)]
    send(shop_site.settings, [b"{", *flood])
    page = visit(shop_site.client)
    expect(page.locator("#reject-sign")).to_have_text("5,001 rejected, of 2 kinds")
    expect(page.locator("#reject-sign")).to_be_in_viewport()
    page.locator("#reject-sign").click()
    expect(page.locator("#rejects .times")).to_have_text(["×5,000", "×1"])
    expect(page.locator("#rejects")).to_be_in_viewport()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_stars_stand_out(visit, shop_site, scheme):
    def luminance(selector, name):
        colour = page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{name}")
        red, green, blue = (((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    page = visit(shop_site.client, color_scheme=scheme)
    for pointed_at in ("h1", ".stars button"):
        page.locator(pointed_at).first.hover()
        both = luminance(".stars button", "color"), luminance("#visitor", "backgroundColor")
        assert max(both) / min(both) > 4.5


def test_a_rule_is_tried_and_then_saved_changed_and_deleted(visit, shop_site):
    def stored():
        return shop_site.client.get("/v1/scenarios").json()["scenarios"]

    page = visit(shop_site.client, "#user=tester")
    page.get_by_label("Name", exact=True).fill("cheap")
    page.get_by_label("Filter", exact=True).fill("prise < 20")
    expect(page.locator("#preview-notice")).to_contain_text("prise")
    page.get_by_label("Filter", exact=True).fill("price < 20")
    for rule, texts in {"pin": ("classic-whisk", "2"), "cap": ("brand", "3"), "boost": ("on_sale", "9")}.items():
        page.get_by_role("button", name=f"Add a {rule}").click()
        for text, key in zip(texts, ("Tab", "Enter"), strict=True):
            page.keyboard.type(text)
            page.keyboard.press(key)
    page.get_by_label("Other parameters").fill('{"n": 6}')
    expect(page.locator("#preview li")).to_have_count(6)
    expect(page.locator("#preview li").nth(1)).to_contain_text(
        "Pinned here · brand Classic · on_sale false · price 7.99"
    )
    expect(page.locator("#preview")).to_contain_text("boosted ×9")
    assert stored() == []

    page.get_by_role("button", name="Save").click()
    expect(page.locator("#scenario-notice")).to_contain_text("Saved")
    served = shop_site.client.get("/v1/recommendations?user_id=tester&scenario=cheap").json()["items"]
    assert listed(page, "#preview") == [item["item_id"] for item in served]

    (saved,) = stored()
    page.reload()
    page.get_by_label("Scenario", exact=True).select_option("cheap")
    page.get_by_label("Filter", exact=True).fill("price < 30")
    page.get_by_role("button", name="Replace").click()
    expect(page.locator("#scenario-notice")).to_contain_text("Saved")
    assert stored() == [saved | {"filter": "price < 30"}]
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#scenario-notice")).to_contain_text("Deleted")
    assert stored() == []


def test_an_item_is_found_with_its_properties_figures_and_neighbours(visit, shop_site):
    page = visit(shop_site.client)
    page.get_by_label("Items", exact=True).fill("JERSEY deluxe")
    expect(page.locator("#found li")).to_have_count(3)
    page.locator("#found").get_by_text("Deluxe jersey, size M").click()
    page.reload()
    sheet = page.locator("#item")
    expect(sheet).to_contain_text(re.compile("price71.99.*events[1-9].*Other variants.*size S", re.DOTALL))
    similar = shop_site.client.get("/v1/similar-items?item_id=deluxe-jersey-m&n=5").json()["items"]
    assert listed(page, "#item")[:5] == [item["item_id"] for item in similar]

    page.get_by_label("Strategy").select_option("similar")
    page.get_by_label("Filter", exact=True).fill("price > item.price")
    expect(page.locator("#preview .detail").first).to_contain_text("price")
    prices = re.findall(r"price ([\d.]+)", page.locator("#preview").inner_text())
    assert min(map(float, prices)) > 71.99


def test_an_empty_local_stack_gives_commands_that_work_as_printed(visit, tmp_path):
    (tmp_path / "items.csv").write_text("item_id,title\n7,Tent\n")
    (tmp_path / "events.csv").write_text("user,item,event,timestamp\nana,7,purchase,1700000000\n")
    port = free_port()
    with running("up", "--data-dir", "my shop", "--port", port, cwd=tmp_path) as stack, ready(stack, port) as client:
        page = visit(client)
        expect(page.locator("#first-files")).to_contain_text("catalog")
        variables = environment() | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        script = page.locator("#first-files").text_content()
        subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=variables, check=True)
        expect(page.locator("#history .name")).to_have_text("Tent")


@pytest.mark.parametrize("route", ["POST /v1/events", "GET /v1/recommendations", "POST /v1/page", "PUT /v1/items"])
def test_try_it_out_works_as_it_is_filled_in(browser, shop_site, route):
    method, path = route.split()
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{shop_site.client.base_url}/docs")
        operation = page.locator(f".opblock-{method.lower()}", has=page.locator(f'[data-path="{path}"]'))
        operation.locator(".opblock-summary-method").click()
        for button in ("Try it out", "Execute"):
            operation.get_by_role("button", name=button).click()
        expect(operation.locator(".live-responses-table .response .response-col_status")).to_have_text("200")
