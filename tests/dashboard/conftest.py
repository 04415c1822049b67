from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from stream_rec.local.redis_server import find_redis_server
from tests.dashboard.filling import open_shop
from tests.harness import changed, consuming
from tests.programs import program
from tests.service.serving import serving

PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    find_redis_server()  # It may need an event loop, and Playwright is about to take this thread's.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a service's page. At the end, no script has failed, the policy has blocked nothing, and nothing left it."""
    faults = []
    with ExitStack() as pages:

        def open_page(client, at="", **options):
            page = pages.enter_context(browser.new_context(reduced_motion="reduce", **options)).new_page()
            page.set_default_timeout(PATIENCE_MS)
            home = str(client.base_url)
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
            page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
            page.goto(f"{home}/{at}")
            return page

        yield open_page
    assert faults == []


@pytest.fixture(scope="module")
def shop_site(servers):
    """The generated shop, learned and served with no keys."""
    settings = servers.new_model()
    with consuming(settings):
        open_shop(settings)
        with serving(changed(settings, page_note="A <b>generated</b> stream")) as api:
            yield SimpleNamespace(settings=settings, client=api.http)
