"""Discovery among real containers, by an agent that is confined as the Helm chart confines it."""

import json
import time

import pytest
import yaml

from harness import ROOT, wait_until
from harness.agent import Metrics

IP = "/usr/bin/ip"
VALUES = yaml.safe_load((ROOT / "packaging/helm/cowbell-agent/values.yaml").read_text())
PODS = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod"
SHOP, LOCKED, DOCKER = "pod://shop/cache-0/redis:6379", "pod://other/cache-0/redis:6379", \
    "container://sessions:6379"


class Node:
    """Starts containers with crun, and leaves the traces that a kubelet or Docker would."""

    def __init__(self, guest, folder):
        self.guest, self.folder = guest, folder
        self.runs = 0
        self.networks = []
        guest.set("/proc/sys/net/ipv4/ip_forward", 1)
        guest.run(f"mkdir -p /var/log/containers /state {folder}/root\n"
                  f"mount --bind / {folder}/root")

    def close(self):
        self.guest.run(f"""for name in $(crun list -q); do crun delete -f $name; done
            {IP} -all netns delete; umount -l {self.folder}/root
            rm -rf /var/log/containers /var/lib/docker /state""")

    def address(self, network):
        """Each network namespace is joined to the node by a routed veth pair."""
        if network not in self.networks:
            self.networks.append(network)
            net = f"10.88.{len(self.networks)}"
            self.guest.run(f"""{IP} netns add {network}
                {IP} link add {network} type veth peer name eth0 netns {network}
                {IP} address add {net}.1/24 dev {network}; {IP} link set {network} up
                {IP} -n {network} address add {net}.2/24 dev eth0
                {IP} -n {network} link set eth0 up; {IP} -n {network} link set lo up
                {IP} -n {network} route add default via {net}.1""")
        return f"10.88.{self.networks.index(network) + 1}.2"

    def run(self, cgroup, network, command, user, capabilities=(), mounts=(), host_pids=False):
        self.address(network)
        granted = [f"CAP_{name}" for name in capabilities]
        kinds = ["mount", "ipc", "uts", "cgroup", *([] if host_pids else ["pid"])]
        self.guest.write(f"{self.folder}/config.json", json.dumps({
            "ociVersion": "1.0.0", "root": {"path": "root", "readonly": True},
            "process": {"args": command.split(), "cwd": "/tmp", "env": ["PATH=/usr/bin"],
                        "user": {"uid": user, "gid": user}, "noNewPrivileges": True,
                        "capabilities": dict.fromkeys(["bounding", "effective", "permitted"],
                                                      granted)},
            "mounts": [{"destination": "/proc", "type": "proc"},
                       {"destination": "/dev", "type": "tmpfs"},
                       {"destination": "/tmp", "type": "tmpfs", "options": ["mode=1777"]},
                       {"destination": "/sys", "type": "sysfs", "options": ["ro"]},
                       *({"destination": path, "source": path, "type": "bind",
                          "options": ["bind", access]}
                         for path, access in mounts)],
            "linux": {"cgroupsPath": cgroup, "resources": {"memory": {"limit": 512 << 20}},
                      "namespaces": [{"type": "network", "path": f"/run/netns/{network}"},
                                     *({"type": kind} for kind in kinds)]}}))
        name = f"run{self.runs}"
        self.guest.run(f"crun run -d -b {self.folder} {name} >{self.folder}/{name}.log 2>&1 "
                       f"|| {{ cat {self.folder}/{name}.log; false; }}")
        return name

    def new_id(self):
        self.runs += 1
        return f"{self.runs:064x}"

    def pod(self, namespace, command, user=999, **options):
        identity = self.new_id()
        self.guest.run(f"touch /var/log/containers/cache-0_{namespace}_redis-{identity}.log")
        return self.run(f"{PODS}{namespace}.slice/cri-containerd-{identity}.scope", namespace,
                        command, user, **options)

    def docker(self, name, command):
        identity = self.new_id()
        self.guest.run(f"mkdir -p /var/lib/docker/containers/{identity}")
        self.guest.write(f"/var/lib/docker/containers/{identity}/config.v2.json",
                         json.dumps({"Name": "/" + name}))
        return self.run(f"/system.slice/docker-{identity}.scope", name, command, 999)

    def start_agent(self, capabilities, config=""):
        self.guest.write("/state/agent.toml", config)
        name = self.pod(
            "agent", "cowbell-agent --discover --config /state/agent.toml --state-dir /state "
            "--listen :19121 --stall-threshold-ms 500", user=0, capabilities=capabilities,
            mounts=[("/state", "rw"), ("/sys/fs/cgroup", "ro")], host_pids=True)
        wait_until(lambda: "serves" in self.guest.read(f"{self.folder}/{name}.log"), timeout=180)
        return name

    def get(self, path):
        return self.guest.run(f"wget -qO- 'http://{self.address('agent')}:19121{path}'")

    def api(self, name, target=""):
        return json.loads(self.get(f"/api/v1/{name}?target={target}"))[name]

    def states(self):
        return {target["target"]: target["state"] for target in self.api("targets")}


@pytest.fixture
def node(guest, folder):
    made = Node(guest, folder)
    yield made
    print(guest.run(f"tail -n 30 {folder}/*.log"))
    made.close()


def redis(options=""):
    return f"redis-server --protected-mode no --enable-debug-command yes {options}"


def fork_and_stall(node, target, network, login=""):
    """Returns the seconds from the stall's end until both are reported."""
    wait_until(lambda: any("cow_copied_bytes" in each for each in node.api("targets", target)))
    earlier = len(node.api("saves", target))
    began = int(node.guest.run("date +%s")) * 1000
    ask = f"redis-cli -e --no-auth-warning -h {node.address(network)} {login}"
    node.guest.run(f"{ask} bgsave; {ask} debug sleep 2")
    ended = time.monotonic()
    wait_until(lambda: len(node.api("saves", target)) > earlier, f"the fork of {target}")
    assert node.api("saves", target)[-1]["probed"]
    wait_until(lambda: any(stall["started_unix_ms"] >= began and stall["duration_seconds"] > 1.5
                           for stall in node.api("stalls", target)), f"the stall of {target}")
    return round(time.monotonic() - ended, 1)


def test_servers_in_containers_are_found_named_explained_and_followed(guest, node):
    first_run = node.pod("shop", redis("--requirepass hunter2"))
    guest.write("/state/password", "hunter2")
    node.start_agent(VALUES["capabilities"],
                     '[[discovered]]\nnamespace = "shop"\npassword-file = "/state/password"')
    began = time.monotonic()
    # It would take that password too, but no rule gives it.
    node.pod("other", redis("--requirepass hunter2"))
    node.docker("sessions", redis())
    wait_until(lambda: node.states() == {SHOP: "up", LOCKED: "no_access", DOCKER: "up"})
    print(f"found in {time.monotonic() - began:.1f} s; reported in",
          fork_and_stall(node, SHOP, "shop", "-a hunter2"),
          fork_and_stall(node, LOCKED, "other", "-a hunter2"),
          fork_and_stall(node, DOCKER, "sessions"))

    metrics = Metrics(node.get("/metrics"))
    assert set(metrics.all("cowbell_probe_attached")) == {1}
    assert metrics("redis_up", namespace="shop", pod="cache-0", container="redis") == 1
    assert 400 << 20 < metrics("cowbell_memory_headroom_bytes", target=SHOP, scope="cgroup") \
        < 512 << 20
    assert guest.run("grep CapPrm /proc/$(pidof cowbell-http)/status").split()[1] == "0" * 16

    guest.run(f"crun delete -f {first_run}")
    node.pod("shop", redis("--requirepass hunter2"))
    wait_until(lambda: Metrics(node.get("/metrics"))("cowbell_target_restarts_total", target=SHOP))
    fork_and_stall(node, SHOP, "shop", "-a hunter2")
    assert len(node.api("saves", SHOP)) == 2 and len(node.states()) == 3
