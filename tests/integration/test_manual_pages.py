"""The manual's links, and the tables that are written by hand, against the code."""

import re
import subprocess

from harness import ROOT, binary, wait_until

PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
METRICS = {name: (kind, set(filter(None, labels.split(","))))
           for name, labels, kind in re.findall(r"^\| `(cowbell_\w+)(?:\{(.*?)\})?` \| (\w+) \|",
                                                (ROOT / "docs/metrics.md").read_text(), re.M)}


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose_of(page), re.M)}


def links_of(page):
    """Each link within the project, as a file and an anchor."""
    for link in re.findall(r"\]\((?!\w+://)(.*?)\)", re.sub("`[^`]*`", "", prose_of(page))):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def test_every_link_leads_somewhere():
    links = [(page, *link) for page in PAGES for link in links_of(page)]
    assert len(links) > 100
    assert [f"{page.name}: {target.name}#{anchor}" for page, target, anchor in links
            if not target.exists() or anchor and anchor not in anchors_of(target)] == []


def test_the_readme_leads_to_every_page():
    linked = {target for target, _ in links_of(ROOT / "README.md")}
    assert set((ROOT / "docs").rglob("*.md")) - linked == set()


def test_the_metrics_listed_are_those_in_the_code():
    code = "".join(path.read_text() for folder in ("outputs", "tuner", "daemon", "watch")
                   for path in (ROOT / "agent" / folder).glob("*.cc"))
    calls = re.findall(r'(gauge|counter|count|histogram)\(\s*"(cowbell_\w+)"', code)
    kinds = {name: "counter" if kind == "count" else kind for kind, name in calls}
    assert set(kinds) == set(re.findall(r'"(cowbell_\w+)"', code))
    assert {name: kind for name, (kind, _) in METRICS.items()} == kinds


def test_the_labels_listed_are_those_served(start_cowbell, start_agent):
    server = start_cowbell(maxmemory="1gb", appendonly="yes")
    agent = start_agent(server)
    server("BGSAVE")
    wait_until(lambda: agent.api("saves"), "the save")
    served = {name if name in METRICS else name.rpartition("_")[0]: set(labels) - {"target", "le"}
              for name, labels, _ in agent.metrics().samples if name.startswith("cowbell_")}
    # Where the server runs adds these.
    served = {name: labels - {"unit", "container", "pod", "namespace"}
              for name, labels in served.items()}
    assert len(served) > 40 and served == {name: METRICS[name][1] for name in served}


def test_the_agents_options_are_all_listed():
    usage = subprocess.check_output([binary("cowbell-agent"), "--help"], text=True)
    table = (ROOT / "docs/agent.md").read_text().partition("## Options")[2].partition("\n#")[0]
    listed = re.findall(r"--[a-z-]+", " ".join(re.findall(r"^\| (.*?) \|", table, re.M)))
    assert set(listed) == set(re.findall(r"^  (--[a-z-]+)", usage, re.M)) - {"--version"}
