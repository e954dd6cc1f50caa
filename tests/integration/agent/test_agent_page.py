"""The status page, as an operator on call meets it.

COWBELL_SCREENSHOTS names a folder for a picture of each view, in each theme and width.
"""

import contextlib
import os
import random
import re
import signal
import subprocess
import time
from types import SimpleNamespace
from urllib.error import HTTPError

import pytest
from selenium.webdriver import ActionChains, Keys

from agent_steps import (MB, answering_info, await_fresh_poll, await_no_child, await_saves,
                         await_state, fake_server, fill, start_held_save)
from browser import Page, chromium
from harness import Server, binary, redis_binary, wait_until
from harness.agent import Agent
from harness.cgroup import Cgroup

pytestmark = [pytest.mark.probes, pytest.mark.xdist_group("page"), pytest.mark.slow]

MARKUP = "<img/src=x/onerror=document.title=1>"


@pytest.fixture(scope="module")
def driver():
    with chromium() as started:
        yield started


@pytest.fixture
def page(driver):
    yield Page(driver)
    errors = [error for error in driver.get_log("browser") if error["source"] != "network"]
    driver.get("about:blank")
    assert errors == []


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def seconds_in(text):
    minutes, seconds = re.search(r"(?:(\d+) min ?)?(?:(\d+) s\b|(?<=min))", text).groups("0")
    return 60 * int(minutes) + int(seconds)


def test_the_sick_server_of_ten_stands_out(start_redis, start_agent, page):
    servers = [start_redis() for _ in range(10)]
    page.open(start_agent(*servers, heartbeat_ms=200, probes="off"))
    assert page.texts(".fleet .state") == ["Up"] * 10
    last = page.texts(".fleet .name")[-1]
    with stopped(next(server for server in servers if server.url == last).pid):
        row = page.await_text(".fleet tbody tr:first-child", "its process is stopped")
        assert last in row and "Stalled for" in row and "Primary" in row and " old" in row
        assert page.texts(".fleet tr.critical .name") == [last]
        page.follow("1 Critical")
        wait_until(lambda: page.texts(".fleet .name") == [last])


def test_two_hundred_servers_can_be_searched(reference, start_agent, page, tmp_path):
    absent = [f"unix://{tmp_path}/{number}" for number in range(199)]
    page.open(start_agent(*absent, reference, probes="off", tune="off", state_dir=None))
    assert page.texts(".fleet .name") == [*absent, reference.url]
    page.find("input[type=search]").send_keys("PRIMARY  redis")
    page.await_text("[role=status]", "1 of 200 servers")
    page.driver.refresh()
    wait_until(lambda: page.texts(".fleet .name") == [reference.url])


def test_a_stopped_server_shows_the_age_of_its_figures_and_its_stall_counting_up(
        reference, start_agent, page):
    agent = start_agent(reference)
    await_fresh_poll(agent)
    page.open(agent, target=reference.url)
    assert page.text(".state") == "Up" and not page.text(".old")
    began = time.time()
    with stopped(reference.pid):
        first = seconds_in(page.await_text(".state", "Stalled for"))
        wait_until(lambda: seconds_in(page.text(".state")) > first)
        assert seconds_in(page.text(".state")) <= time.time() - began + 1
        assert seconds_in(page.await_text(".old", "These figures are")) > first
        page.follow("Open this stall")
        page.await_text("h1", "Stall in progress")
    page.await_text("h1", "Stall: stopped")
    assert page.texts(".shares li")[0].startswith("Stopped")


def test_the_page_shows_the_server_in_its_address_or_nothing(start_redis, start_agent, page):
    one, other = start_redis(), start_redis()
    one("DEBUG", "POPULATE", 1111)
    other("DEBUG", "POPULATE", 2222)
    agent = start_agent(one, other)

    def await_server(server, keys):
        page.await_text(".tiles", f"Keys {keys}")
        assert page.text("h1") == server.url

    page.open(agent, target=one.url)
    await_server(one, "1,111")
    page.open(agent, target=other.url)
    await_server(other, "2,222")
    page.driver.back()
    await_server(one, "1,111")
    page.open(agent, target="redis://elsewhere:1")
    page.await_text("main", "does not watch a server of this name")
    page.open(agent, target=one.url, stall="0123456789ab")
    page.await_text("main", "no record of this stall")
    page.open(agent, target=one.url, **{"from": "x", "to": "1e99", "range": "constructor"})
    await_server(one, "1,111")

    agent.stop()
    assert "may have changed since" in page.await_text("[role=alert]", "does not answer")
    wait_until(lambda: seconds_in(page.text(".age")) >= 2)
    page.run("location.hash = arguments[0]", f"target={other.url}")
    assert "1,111" not in page.await_text("main", "nothing to show until the agent answers")
    assert (page.text("h1"), page.text(".age")) == (other.url, "No data")
    agent.start()
    await_server(other, "2,222")
    assert not page.text("[role=alert]")


def await_samples(agent, server, count=2):
    """Returns once the timeline has that many more."""
    now = time.time() * 1000
    wait_until(lambda: count <= sum(
        sample["to_unix_ms"] > now and not sample["silent"]
        for sample in agent.api(f"timeline?target={server.url}")["samples"]))


def test_an_outage_a_restart_and_a_change_of_role_leave_a_trace_and_a_gap(
        start_redis, start_agent, page):
    server, primary = start_redis(), start_redis()
    began = time.time()
    agent = start_agent(server)
    await_samples(agent, server)
    page.open(agent, target=server.url)
    server.kill()
    killed = time.time()
    wait_until(lambda: "Down for" in (state := page.text(".state")) and seconds_in(state) >= 2)
    assert not page.text(".tiles")
    restarted = time.time()
    server.start()
    await_samples(agent, server, 1)
    server("REPLICAOF", "127.0.0.1", primary.port)
    page.await_text(".events", "From primary to replica")

    ended = time.time()
    page.open(agent, target=server.url, **{"from": int(began * 1000), "to": int(ended * 1000)})
    wait_until(lambda: "to now" not in page.text(".between") and page.runs("Load"))
    assert {"Outage 1", "Restart 1", "Role change 1"} <= set(page.texts(".lane .gutter"))
    for chart in ("Load", "Latency", "Memory", "Evictions"):
        runs = [[began + share * (ended - began) for share in run] for run in page.runs(chart)]
        assert runs[0][0] < killed and runs[-1][1] > restarted
        assert all(end < killed + 0.1 or start > restarted for start, end in runs)
    page.run("document.querySelector('.scrubber input').focus()")
    page.press(Keys.HOME, Keys.RIGHT * round(
        200 * ((killed + restarted) / 2 - began) / (ended - began)))
    assert page.text("[data-chart=Memory] strong") == "–"
    page.press(Keys.HOME, Keys.RIGHT * round(200 * sum(page.runs("Memory")[0]) / 2))
    assert re.fullmatch(r"[\d.]+ [kM]B", page.text("[data-chart=Memory] strong"))
    page.follow("Outage")
    page.await_text("h1", "Outage")
    assert float(page.text(".length").split()[0]) >= 2


@pytest.mark.parametrize("kill", [False, True], ids=["stopped", "killed"])
def test_charts_and_a_stall_outlive_the_agent(reference, start_agent, page, kill):
    agent = start_agent(reference)
    reference.shared.pipeline(("GET", "key") for _ in range(10))
    await_samples(agent, reference, 1)
    reference.shared.pipeline(("GET", "key") for _ in range(4000))
    await_samples(agent, reference, 1)
    page.open(agent, target=reference.url, range="5m")
    with stopped(reference.pid):
        wait_until(lambda: "no_answer" in "".join(
            file.read_text() for file in agent.state_dir.glob("timelines/*.jsonl")))
        since = agent.api("targets")[0]["state_since_unix_ms"]
        agent.stop(kill=kill)
        agent.start()
        wait_until(lambda: agent.api("targets")[0].get("state_since_unix_ms") == since)
        page.driver.refresh()
        assert seconds_in(page.await_text(".state", "Stalled for")) >= 2
        silent = time.time() - since / 1000
    await_state(agent, "up")
    page.await_text(".state", "Up")
    assert re.search(r"4,0[01]\d in all", page.text("[data-chart=Load]")) and page.runs("Load")
    assert "Not watched" in page.text(".events")
    page.follow("Longest")
    page.await_text("[aria-current=true]", "Longest")
    assert float(page.texts(".events td:nth-child(3)")[0].split()[0]) >= silent - 0.6


def test_the_advised_collapse_command_works(start_redis, start_agent, page, tmp_path):
    password = tmp_path / "the server's password"
    password.write_text("secret\n")
    # The command keeps its state under the host's root, which is this folder.
    for folder in ("proc", "sys"):
        (tmp_path / folder).symlink_to("/" + folder)
    server = start_redis(save="3600 1", requirepass="secret", disable_thp="no")
    fill(server, 80)
    page.open(start_agent(server, password_file=password, host_root=tmp_path), target=server.url)
    page.await_text(".advice", "collapse: off → on")
    command = page.copy(".advice .copy")
    assert "--tune-allow collapse" in command and "secret" not in page.text()

    with subprocess.Popen(["sh", "-c", "exec " + command], stdout=subprocess.PIPE, cwd="/",
                          stderr=subprocess.STDOUT, text=True) as pasted:
        try:
            line = next(line for line in pasted.stdout if " serves http" in line)
            second = SimpleNamespace(address=re.search(r"http://(\S+)/", line)[1])
            page.open(second, target=server.url)
            page.follow("Tuner: collapse")
            page.await_text(".lead", "off → on")
        finally:
            pasted.terminate()
    assert pasted.returncode == 0


def test_a_refresh_disturbs_neither_selection_nor_focus(start_redis, start_agent, page):
    servers = [start_redis(), start_redis()]
    agent = start_agent(*servers, probes="off")
    page.open(agent)
    first, second = page.texts(".fleet .name")
    link = page.find(".fleet tbody tr:last-child a")
    page.run("arguments[0].focus()", link)
    with stopped(next(server for server in servers if server.url == second).pid):
        page.await_text(".fleet tbody tr:first-child", "Stalled")
        assert page.texts(".fleet .name") == [second, first]
        assert page.driver.switch_to.active_element == link
        page.press(Keys.ENTER)
        page.await_text(".old", "These figures are")

        page.press(Keys.TAB)
        control = page.driver.switch_to.active_element
        assert control.text == "Copy link"
        selected = page.run("getSelection().selectAllChildren(document.querySelector('.old'));"
                            "return String(getSelection())")
        state = page.text(".state")
        page.await_refreshes(2)
        assert page.run("return String(getSelection())") == selected
        assert page.driver.switch_to.active_element == control
        assert page.text(".state") != state and "but for the selected text" in page.text(".age")
        page.run("getSelection().empty()")
        held = seconds_in(selected.replace("\xa0", " "))
        wait_until(lambda: seconds_in(page.text(".old")) > held)


def test_an_idle_server_has_no_load(either, start_agent, page):
    agent = start_agent(either)
    await_samples(agent, either)
    page.open(agent, target=either.url)
    assert "Commands 0/s" in page.text(".tiles")
    assert "commands 0 in all" in page.text("[data-chart=Load]")


def test_every_stall_can_be_reached(reference, start_agent, page):
    agent = start_agent(reference)
    while len(agent.api("stalls")) <= 100:
        for _ in range(10):
            reference("DEBUG", "SLEEP", 0.02)
    page.open(agent, target=reference.url)
    page.follow("Stalls")
    wait_until(lambda: re.match(r"15 of \d{3} shown", page.text(".more")))
    page.follow("Show all")
    wait_until(lambda: len(page.texts(".events tbody tr")) == len(agent.api("stalls")))


def test_a_save_that_will_not_fit_stands_out(start_redis, start_agent, page):
    with Cgroup("memory") as group:
        server = start_redis(prefix=group.prefix)
        fill(server, 16)
        agent = start_agent(server)
        child = start_held_save(server)
        server("DEBUG", "POPULATE", 512, "more", 65000)
        await_fresh_poll(agent)
        os.kill(child, signal.SIGCONT)
        await_saves(agent, 1)
        page.open(agent, target=server.url)
        page.await_text(".tiles", "Next save Fits")
        group.limit_memory(group.charged_bytes() + 12 * MB)
        page.await_text(".tiles .critical", "Does not fit")
        page.await_text(".urgent .critical", "The next save will not fit")
        page.follow("Servers")
        page.await_text(".fleet tr.critical", "The next save will not fit")


def test_text_from_a_server_stays_text(start_agent, page):
    info = f"redis_version:{MARKUP}\r\nrole:{MARKUP}\r\n"
    with fake_server(answering_info(info.encode())) as url:
        agent = start_agent(url)
        for choices in ({}, {"target": url}, {"target": MARKUP}):
            page.open(agent, **choices)
            page.await_text("main", MARKUP)
            assert not page.texts("img") and page.driver.title.endswith("Cowbell")


@pytest.fixture(scope="module")
def incident():
    """A Cowbell with a save and a storm, a Redis that ran a slow command, and one that is down."""
    with Server(binary(), maxmemory="12mb", maxmemory_policy="allkeys-lru") as cache, \
            Server(redis_binary()) as redis, \
            Agent(cache.url, redis.url, "unix:///nonexistent/redis.sock") as agent:
        def write(client, prefix, numbers):
            client.pipeline(("SET", f"{prefix}:{number}", "x" * 1000) for number in numbers)

        write(cache.shared, "session", range(6000))
        redis("DEBUG", "POPULATE", 300_000)
        await_samples(agent, cache, 1)
        choose = random.Random(1)
        cache.shared.pipeline(("GET", f"session:{choose.randrange(7000)}") for _ in range(40_000))
        redis("EVAL", "for i = 1, 3 do redis.call('KEYS', '*x*') end", 0)
        cache("BGSAVE")
        await_no_child(cache)
        await_samples(agent, cache)
        importer = cache.client()
        importer("CLIENT", "SETNAME", MARKUP)
        write(importer, "import", range(8000))
        storm, = wait_until(lambda: [each for each in agent.api("storms") if not each["ongoing"]])
        stall = wait_until(lambda: [each for each in agent.api("stalls")
                                    if each.get("command") == "EVAL"])[0]
        save, = await_saves(agent, 1)
        yield SimpleNamespace(agent=agent, cache=cache, redis=redis, storm=storm, stall=stall,
                              save=save)


@pytest.mark.parametrize("query, status", [
    ("", 400), ("target=URL&from=soon", 400), ("target=URL&to=-1", 400),
    ("target=URL&from=7&to=7", 400), ("target=other", 404)])
def test_a_timeline_needs_a_target_and_a_range(incident, query, status):
    with pytest.raises(HTTPError) as refusal:
        incident.agent.api("timeline?" + query.replace("URL", incident.cache.url))
    assert refusal.value.code == status


def paste(command):
    return subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True).stdout


def test_a_stall_opens_to_its_split_its_flame_graph_and_its_advice(incident, page):
    stall = incident.stall
    page.open(incident.agent, target=incident.redis.url, stall=stall["id"])
    assert stall["advice"] in page.text()
    assert len(page.texts(".shares li")) == sum(map(bool, stall["split_seconds"].values()))
    frames = {frame.removesuffix("_[k]") for stack in stall["stacks"] for frame in stack["frames"]}
    assert set(page.texts(".flame button")) == frames | {"all"}
    page.run("document.querySelector('.flame [tabindex=\"0\"]').focus()")
    page.press(Keys.DOWN, Keys.DOWN)
    assert page.text(".frame").split(":")[0] in {stack["frames"][1] for stack in stall["stacks"]}
    assert stall["evidence"] in paste(page.copy(".command .copy"))

    link = page.copy(".heading .copy")
    page.driver.get("about:blank")
    page.driver.get(link)
    page.await_text(".lead", stall["evidence"][1:])


def test_a_storm_opens_to_its_clients_its_prefixes_and_the_curve(incident, page):
    page.open(incident.agent, target=incident.cache.url)
    evicted = incident.cache.info()["evicted_keys"]
    assert f"Evicted {evicted:,} keys" in page.text("[data-chart=Evictions]")
    page.find(".mark[href*='storm=']").click()
    page.await_text("h1", "Storm: write burst")
    assert MARKUP in page.texts(".clients tbody tr")[0] and not page.texts("img")
    assert "import:*" in page.text(".bars") and "session:*" in page.text(".bars")
    assert [float(text.split("%")[0]) for text in page.texts(".dot")] == pytest.approx(
        [100 * point["miss_ratio"] for point in incident.storm["miss_curve"]["points"]], abs=0.06)


@pytest.mark.parametrize("subcommand", ["keys", "doctor --json", "tune", "report"])
def test_the_tools_commands_are_completed_for_this_agent(incident, page, subcommand):
    agent = incident.agent
    page.open(agent)
    command = page.run("return import('./advice.js').then(it => it.completed(...arguments))",
                       f"cowbell {subcommand}", agent.api("agent"), agent.api("targets")[0])
    # Doctor's status also tells what it found.
    assert paste(f"{command} || test $? -lt 3")


def test_a_range_can_be_picked_and_linked_to_in_any_time_zone(incident, page):
    began = incident.storm["started_unix_ms"]
    utc, tokyo = (time.strftime("%T", time.gmtime(began // 1000 + east)) for east in (0, 9 * 3600))
    page.emulate(zone="Asia/Tokyo")
    page.open(incident.agent, target=incident.cache.url, show="storm")
    assert page.text(".zone") == "Times in Asia/Tokyo (UTC+09:00)" and tokyo in page.text(".events")

    def linked_range(link):
        return [int(re.search(f"{name}=(\\d+)", link)[1]) for name in ("from", "to")]

    start, end = linked_range(page.copy(".heading .copy"))
    assert end - start == 900_000 and start < began < end
    page.find(".between summary").click()
    wait_until(lambda: page.find(".between input").get_property("value"))
    page.find(".between button").click()
    assert linked_range(page.driver.current_url) == pytest.approx([start, end], abs=120_000)
    page.follow("Use UTC")
    page.await_text(".events", utc)
    assert page.text(".zone") == "Times in UTC"

    start, end = linked_range(page.driver.current_url)
    chart = page.find("[data-chart=Load] .plot")
    ActionChains(page.driver).drag_and_drop_by_offset(chart, -chart.size["width"] // 4, 0).perform()
    assert linked_range(page.driver.current_url) == pytest.approx(
        [start + 225_000, start + 450_000], abs=3000)
    page.await_text("#events", "None in this range")


# The lowest contrast of a chart's label with the card behind it, as WCAG defines it.
LABEL_CONTRAST = """
    const luminance = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(byte => byte / 255)
        .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
        .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
    return Math.min(...[...document.querySelectorAll('.gutter span, .axis span')].map(label => {
        const ratio = luminance(getComputedStyle(label).color) /
            luminance(getComputedStyle(label.closest('.card')).backgroundColor);
        return Math.max(ratio, 1 / ratio);
    }));"""
# Cells and commands that reach beyond the screen, or are cut off.
OVERFLOWING = """
    return [...document.querySelectorAll('html, td, dd, code, .choices')].filter(each =>
        each.getBoundingClientRect().right > innerWidth || each.scrollWidth > each.clientWidth + 1)
        .map(each => each.outerHTML.slice(0, 200));"""


@pytest.mark.parametrize("view", ["fleet", "server", "stall", "storm", "save"])
def test_each_view_is_accessible_and_fits_a_phone_in_both_themes(incident, page, view):
    page.open(incident.agent, **{
        "fleet": {},
        "server": {"target": incident.cache.url, "range": "5m"},
        "stall": {"target": incident.redis.url, "stall": incident.stall["id"]},
        "storm": {"target": incident.cache.url, "storm": incident.storm["id"]},
        "save": {"target": incident.cache.url, "save": incident.save["started_unix_ms"]},
    }[view])
    assert page.texts(".fleet, .timeline")
    folder = os.environ.get("COWBELL_SCREENSHOTS")
    for width, theme in [(390, "dark"), (1440, "light"),
                         *([(390, "light"), (1440, "dark")] if folder else [])]:
        page.emulate(width, theme)
        if folder:
            page.save_picture(f"{folder}/{view}-{width}-{theme}.png")
        assert page.accessibility_faults() == []
        assert page.run(OVERFLOWING) == []
        assert view == "fleet" or page.run(LABEL_CONTRAST) >= 4.5
    assert page.errors() == []
