from playwright.sync_api import sync_playwright

from tests.programs import program

MARKUP = "<img src=x onerror=document.title='taken'>$title"


def test_the_page_draws_its_curves_offline_and_shows_markup_as_text(command, log_file, tmp_path):
    log, report = tmp_path / f"{MARKUP}.csv", tmp_path / "report.html"
    log.write_text(log_file.read_text().replace("\n", ",</script><b>note\n"))
    table = command("evaluate", log, "--report", report)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(report.as_uri())
        assert (requests, errors) == ([report.as_uri()], [])
        assert MARKUP in page.inner_text("header")
        assert "</script><b>note" in page.inner_text("header")
        assert page.locator("img, b").count() == 0
        lines = [plot.locator(".scatterlayer .trace").count() for plot in page.locator(".js-plotly-plot").all()]
        assert lines == [2, 2, 2, 6, 5, 6, 5]
        assert page.locator("tr").nth(1).inner_text().split() in [line.split() for line in table.splitlines()]
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.locator("section").first.evaluate("node => node.scrollWidth - node.clientWidth") == 0
