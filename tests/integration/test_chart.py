"""The Helm chart as it renders. tests/guest/test_containers.py runs the agent as it asks."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import ROOT, binary

CHART = ROOT / "packaging/helm/cowbell-agent"
TOOLS = Path(os.environ.get("COWBELL_TOOLS") or Path.home() / ".cache/cowbell/tools")
HELM = TOOLS / "helm/bin/helm"


def helm(*words):
    if not HELM.exists():
        pytest.skip("helm is missing: scripts/test installs it if micromamba is on PATH")
    return subprocess.run([HELM, *words, "--kube-version", "1.30.0"], check=True,
                          text=True, stdout=subprocess.PIPE).stdout


def rendered(*words):
    return {document["kind"]: document
            for document in yaml.safe_load_all(helm("template", "one", CHART, *words)) if document}


def test_it_asks_for_the_units_capabilities_and_for_nothing_more():
    helm("lint", "--strict", CHART)
    documents = rendered()
    assert set(documents) == {"ConfigMap", "DaemonSet"}
    pod = documents["DaemonSet"]["spec"]["template"]["spec"]
    container, = pod["containers"]
    security = container["securityContext"]
    unit = (ROOT / "systemd/cowbell-agent.service").read_text()
    granted = re.search("^AmbientCapabilities=(.*)", unit, re.M)[1].replace("CAP_", "").split()
    assert security["capabilities"] == {"drop": ["ALL"], "add": granted}
    assert security["seccompProfile"] == security["appArmorProfile"] == {"type": "Unconfined"}
    assert pod["hostPID"] and security["readOnlyRootFilesystem"]
    assert not (security["privileged"] or security["allowPrivilegeEscalation"] or pod["hostNetwork"]
                or pod["automountServiceAccountToken"])
    assert [mount["name"] for mount in container["volumeMounts"] if not mount.get("readOnly")] == [
        "state"]
    version = subprocess.check_output([binary("cowbell-agent"), "--version"], text=True).split()[1]
    assert container["image"] == f"cowbell:{version}"


def test_its_values_reach_a_configuration_that_the_agent_accepts(tmp_path):
    config = '[[discovered]]\nnamespace = "shop"\nlabels = { team = "a: b" }\n'
    (tmp_path / "values.yaml").write_text(yaml.dump({
        "config": config, "secrets": ["shop"], "port": 9121, "stateHostPath": "", "scheme": "HTTPS",
        "podMonitor": {"enabled": True, "endpoint": {"interval": "15s"}}}))
    documents = rendered("--values", tmp_path / "values.yaml")
    pod = documents["DaemonSet"]["spec"]["template"]
    container, = pod["spec"]["containers"]
    assert ([volume["name"] for volume in pod["spec"]["volumes"]]
            == [mount["name"] for mount in container["volumeMounts"]])
    monitor = documents["PodMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert {"port": "metrics", "scheme": "https", "interval": "15s", "honorLabels": True}.items() \
        <= monitor["podMetricsEndpoints"][0].items()

    (tmp_path / "agent.toml").write_text(documents["ConfigMap"]["data"]["agent.toml"])
    assert (tmp_path / "agent.toml").read_text() == config
    flags = [flag.replace("/etc/cowbell/chart", str(tmp_path)) for flag in container["command"][1:]]
    assert "--listen=:9121" in flags
    subprocess.run([binary("cowbell-agent"), "--check-config", *flags], check=True)


def test_the_kubernetes_guides_values_reach_the_pod(tmp_path):
    guide = (ROOT / "docs/guides/kubernetes.md").read_text()
    values, = re.findall(r"```yaml\n(.*?)```", guide, re.S)
    (tmp_path / "values.yaml").write_text(values)
    documents = rendered("--values", tmp_path / "values.yaml")
    container, = documents["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    assert f" {container['image']}\n" in guide
    config = documents["ConfigMap"]["data"]["agent.toml"]
    secret = Path(re.search('password-file = "(.*)"', config)[1]).parent
    assert str(secret) in [mount["mountPath"] for mount in container["volumeMounts"]]
    assert "PodMonitor" in documents
