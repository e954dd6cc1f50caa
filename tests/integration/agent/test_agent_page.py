"""The status page in headless Chromium. COWBELL_SCREENSHOT names a file to save its picture in."""

import os
import random

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from agent_steps import answering_info, await_no_child, fake_server
from harness import wait_until

MARKUP = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    # No name resolves, so the page works only if it needs nothing from outside.
    for argument in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                     "--no-proxy-server", "--disable-background-networking", "--hide-scrollbars",
                     "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                     "--window-size=1400,1290"):
        options.add_argument(argument)
    options.ignore_local_proxy_environment_variables()
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as driver:
        yield driver


def save_under_load(server, agent, keys):
    choose = random.Random(len(agent.api("saves")))

    def write_until(done):
        while not done():
            server.shared.pipeline(
                ("SET", f"key:{choose.randrange(keys * 2)}", "x" * 1000,
                 *(("PX", 500) if choose.random() < 0.2 else ())) for _ in range(500))

    count, seconds = len(agent.api("saves")), len(agent.api("history"))
    server("BGSAVE")
    write_until(lambda: len(agent.api("saves")) > count and len(agent.api("history")) > seconds + 1)
    await_no_child(server)


def test_the_page(start_cowbell, start_agent, browser):
    screenshot = os.environ.get("COWBELL_SCREENSHOT")
    keys, saves = (500_000, 5) if screenshot else (20_000, 2)
    server = start_cowbell(maxmemory=keys * 1000, maxmemory_policy="allkeys-lru",
                           rdbcompression="no")
    server("DEBUG", "POPULATE", keys, "key", 1000)
    with fake_server(answering_info(f"redis_version:{MARKUP}\r\n".encode())) as other:
        agent = start_agent(server, other)
        for _ in range(saves):
            save_under_load(server, agent, keys)
        server("DEBUG", "SLEEP", 0.2)
        if screenshot:
            server("SAVE")
            save_under_load(server, agent, keys)
            saves += 1
        wait_until(lambda: agent.metrics()("cowbell_stalls_total", cause="slow_command",
                                           target=server.url))

        def text_of(name):
            return browser.find_element(By.ID, name).text

        def plotted(chart):
            return browser.execute_script(
                "return Object.fromEntries(Chart.getChart(arguments[0]).data.datasets.map("
                "set => [set.label, set.data.map(point => point.y)]))", chart)

        browser.get(f"http://{agent.address}/")
        wait_until(lambda: text_of("probes"))
        if screenshot:
            hidden = browser.execute_script("return document.body.scrollHeight - innerHeight")
            browser.set_window_size(1400, 1290 + hidden)
            browser.save_screenshot(screenshot)
        assert text_of("state") == "up"
        assert text_of("saves").count("rdb ok") == saves
        assert "DEBUG took" in text_of("stalls")
        assert "fork attached" in text_of("probes")
        assert max(plotted("stall-chart")["slow_command"]) >= 0.2
        assert all(max(rates) > 0 for rates in plotted("life-chart").values())
        records = agent.api("saves")
        for row, save in ((2, records[-1]), (saves + 1, records[0])):
            browser.find_element(By.CSS_SELECTOR, f"#saves tr:nth-child({row})").click()
            curve, = plotted("copy-chart").values()
            assert curve == [copied for _, copied in save["copy_curve"]]

        Select(browser.find_element(By.ID, "target")).select_by_value(other)
        wait_until(lambda: MARKUP in text_of("figures"))
        assert browser.title == "Cowbell" and not browser.find_elements(By.TAG_NAME, "img")
        assert browser.get_log("browser") == []

        agent.stop()
        wait_until(lambda: "does not answer" in text_of("problem"))
