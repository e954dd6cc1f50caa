"""The status page in headless Chromium."""

import base64
import contextlib
import os
import shutil
from pathlib import Path
from urllib.parse import urlencode

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness import wait_until

AXE = Path(__file__).parents[2] / "page/node_modules/axe-core/axe.min.js"


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    # No name resolves, so the page works only if it needs nothing from outside.
    for argument in ("--headless", "--disable-gpu", "--disable-dev-shm-usage", "--disable-quic",
                     "--no-first-run", "--no-proxy-server", "--disable-background-networking",
                     "--disable-component-update", "--disable-sync", "--hide-scrollbars",
                     "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                     *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(argument)
    options.ignore_local_proxy_environment_variables()
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        driver.set_script_timeout(120)
        yield driver


class Page:
    """Elements are named by CSS selectors. What reads the page does so in one step."""

    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script
        driver.get("about:blank")
        self.errors()
        self.emulate()

    def emulate(self, width=1440, theme="light", zone="UTC"):
        self.width = width
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": theme}]})
        self.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": zone})

    def open(self, agent, **choices):
        self.driver.get(f"http://{agent.address}/#{urlencode(choices)}")
        self.await_text(".age", "Updated")

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map("
                        "each => each.innerText.replace(/\\s+/g, ' ').trim())", selector)

    def text(self, selector="main"):
        return "\n".join(self.texts(selector))

    def await_text(self, selector, part):
        try:
            return wait_until(lambda: part in (text := self.text(selector)) and text)
        except TimeoutError:
            raise AssertionError(f"no {part!r} in {selector} of: {self.text('body')}") from None

    def find(self, selector):
        return wait_until(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector), selector)[0]

    def follow(self, text):
        link = wait_until(lambda: self.driver.find_elements(By.PARTIAL_LINK_TEXT, text), text)[0]
        self.run("arguments[0].focus()", link)
        self.press("\n")

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def copy(self, selector):
        """Presses that button, and returns what the clipboard then holds."""
        self.driver.execute_cdp_cmd("Browser.grantPermissions", {
            "permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]})
        self.find(selector).click()
        return self.run("return navigator.clipboard.readText()")

    def runs(self, chart):
        """The spans that a chart's first line covers, as shares of its width."""
        path = self.run("return document.querySelector(arguments[0])?.getAttribute('d') ?? ''",
                        f"[data-chart='{chart}'] path.line")
        points = [run.split("L") for run in path.split("M")[1:]]
        return [tuple(float(run[end].split(",")[0]) / 1000 for end in (0, -1)) for run in points]

    def await_refreshes(self, count):
        def answers():
            return self.run("return performance.getEntriesByType('resource').filter("
                            "each => each.name.includes('/targets')).length")

        self.run("performance.clearResourceTimings()")
        wait_until(lambda: answers() > count, "the page to refresh")

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def accessibility_faults(self):
        if not self.run("return 'axe' in window"):
            self.run(AXE.read_text())
        return self.run("""return axe.run({resultTypes: ["violations"]}).then(({violations}) =>
            violations.map(({id, nodes}) => [id, nodes[0].html, nodes[0].failureSummary]))""")

    def save_picture(self, path):
        height = self.run("return document.documentElement.scrollHeight")
        picture = self.driver.execute_cdp_cmd("Page.captureScreenshot", {
            "captureBeyondViewport": True,
            "clip": {"x": 0, "y": 0, "width": self.width, "height": height, "scale": 1}})
        Path(path).write_bytes(base64.b64decode(picture["data"]))
