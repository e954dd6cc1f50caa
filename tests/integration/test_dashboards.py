"""The rules and the dashboards as files. test_monitoring.py runs them against live servers."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from harness import ROOT

pytestmark = pytest.mark.slow

DASHBOARDS = ROOT / "dashboards"
RULES = DASHBOARDS / "prometheus/rules.yml"
RULE_TESTS = sorted((DASHBOARDS / "prometheus/tests").glob("*.yml"))
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"]
          for rule in group["rules"] if "alert" in rule]


def read_all(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_rules_pass_their_tests():
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", RULES], check=True)
    subprocess.run(["promtool", "test", "rules", *RULE_TESTS], check=True)


def test_every_alert_is_seen_to_fire_and_then_clear():
    cleared = set()
    for path in RULE_TESTS:
        for case in yaml.safe_load(path.read_text())["tests"]:
            fired = set()
            for check in case["promql_expr_test"]:
                firing = set(re.findall(r'alertname="(\w+)"', str(check["exp_samples"])))
                cleared |= fired - firing
                fired |= firing
    assert cleared == {rule["alert"] for rule in ALERTS}


def test_every_alert_has_a_runbook_section():
    runbook = (ROOT / "docs/alerts.md").read_text()
    sections = re.findall(r"^### (\w+)\n\n(\w+)\.", runbook, re.MULTILINE)
    assert dict(sections) == {rule["alert"]: rule["labels"]["severity"].title() for rule in ALERTS}
    for rule in ALERTS:
        assert rule["annotations"]["runbook"].endswith("alerts.md#" + rule["alert"].lower())


def test_committed_dashboards_are_what_the_generator_makes(tmp_path):
    generator = shutil.copytree(DASHBOARDS / "generator", tmp_path / "generator",
                                ignore=shutil.ignore_patterns("node_modules", "dist"))
    subprocess.run(["npm", "ci", "--prefer-offline", "--no-audit"], cwd=generator, check=True)
    subprocess.run(["npm", "run", "generate"], cwd=generator, check=True)
    assert read_all(tmp_path / "grafana") == read_all(DASHBOARDS / "grafana"), (
        "run `npm ci && npm run generate` in dashboards/generator")


@pytest.mark.parametrize("path", sorted((DASHBOARDS / "grafana").iterdir()), ids=lambda p: p.stem)
def test_panels_follow_the_variables_and_do_not_overlap(path):
    taken = set()
    for panel in json.loads(path.read_text())["panels"]:
        box = panel["gridPos"]
        cells = {(box["x"] + x, box["y"] + y) for x in range(box["w"]) for y in range(box["h"])}
        assert box["x"] + box["w"] <= 24 and not cells & taken, panel["title"]
        taken |= cells
        if panel["type"] != "row":
            assert panel["description"] and panel["targets"], panel["title"]
            for query in panel["targets"]:
                assert query["datasource"]["uid"] == "${datasource}"
                assert "$instance" in query["expr"]
