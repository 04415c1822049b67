"""A smoke test in the system's Firefox, which Playwright cannot drive."""

from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.harness import eventually
from tests.programs import program


def test_the_page_works_in_firefox(shop_site):
    def await_text(selector, text):
        eventually(
            lambda: text in firefox.execute_script(f"return document.querySelector('{selector}')?.innerText ?? ''")
        )

    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as firefox:
        firefox.get(f"{shop_site.client.base_url}/#user=fox&item=classic-tent")
        await_text("#state", "Live")
        await_text("#list", "Buy")
        firefox.find_element(By.CSS_SELECTOR, "#list [aria-label=Buy]").click()
        await_text("#history", "bought")
        await_text("#map-size", "a sample of")
        await_text("#item", "179.99")
        firefox.find_element(By.NAME, "filter").send_keys("price > 650")
        await_text("#preview li:only-child", "Deluxe telescope")
