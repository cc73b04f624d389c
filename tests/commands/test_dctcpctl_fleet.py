# SPDX-License-Identifier: GPL-2.0-only
# tier: full
"""dctcpctl among other people's programs, each unpacked from Debian's archive.

They are not installed, which would start their daemons on this machine. The
cases that need a guest are in fleet/.
"""

import io
import json
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from lab import ROOT
from lab.checks import verdict
from lab.vm import archive, cache, guest

FLEET = ROOT / "tests/commands/fleet"
PACKAGES = {
    "BIRD": ("bird2 libssh-gcrypt-4", archive.STABLE),
    "IPROUTE_5_10": ("iproute2 libbpf0", archive.OLDEST),
    "IPROUTE_6_1": ("iproute2", archive.STABLE),
    "IPROUTE_6_15": ("iproute2", ("bookworm-backports",)),
    "PROMETHEUS": ("prometheus", archive.STABLE),
    "UDEV": ("udev", archive.STABLE),
}
DASHBOARD = ROOT / "packaging/grafana/dashboard.json"
ALERTS = ROOT / "packaging/prometheus/alerts.yml"
# A host with all that has metrics: credit, a link, dcmark and a connection.
BUSY_HOST = """
mount -t cgroup2 none /sys/fs/cgroup
ip netns add peer
ip link add eth0 up type veth peer name eth0 netns peer
ip address add 10.0.0.1/24 dev eth0
ip -n peer address add 10.0.0.2/24 dev eth0
ip -n peer link set eth0 up
dctcpctl enable --prefix 10.0.0.0/8 --credit --dev eth0 >/dev/null
python3 -c '
import os, socket
server = socket.create_server(("10.0.0.1", 80))
os.system("ip netns exec peer bash -c \\"cat </dev/tcp/10.0.0.1/80\\" >/dev/null &")
accepted, _ = server.accept()
accepted.send(b"x")
os.system("dctcpctl status --prometheus --interval 1s")
'
"""


def queries():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def unpacked(name):
    packages, suites = PACKAGES[name]
    return cache.entry(
        f"{name.lower()}-{cache.digest(packages)}",
        lambda path: archive.unpack(packages.split(), path, suites),
    )


class Fleet(unittest.TestCase):
    def in_guest(self, file, names, kernel="uml", **env):
        output = io.BytesIO()
        env |= {name: str(unpacked(name)) for name in names.split()}
        status = guest.run(
            [FLEET / file], guest.Options(kernel), env=env, output=output
        )
        text = output.getvalue().decode()
        self.assertEqual(verdict.ktap(text, status).failed, 0, text)

    def test_bird(self):
        self.in_guest("bird.py", "BIRD")

    def test_iproute2_python_and_the_first_release(self):
        names, python = "IPROUTE_5_10 IPROUTE_6_1 IPROUTE_6_15", archive.oldest_python()
        self.in_guest("versions.py", names, PYTHON_3_9=str(python))

    def test_udev(self):
        # User-Mode Linux lacks inotify.
        self.in_guest("udev.py", "UDEV", "qemu-5.10")

    def promtool(self, *words, **options):
        argv = [unpacked("PROMETHEUS") / "usr/bin/promtool", *words]
        done = subprocess.run(argv, capture_output=True, **options)
        self.assertEqual(done.returncode, 0, (done.stdout + done.stderr).decode())

    def test_promtool_accepts_the_alerts_and_they_fire(self):
        self.promtool("check", "rules", ALERTS)
        self.promtool("test", "rules", FLEET / "alerts-test.yml")

    def test_promtool_accepts_the_queries_of_the_dashboard(self):
        rules = [{"record": f"q{n}", "expr": text} for n, text in enumerate(queries())]
        self.assertTrue(rules)
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "rules.yml")
        path.write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
        self.promtool("check", "rules", path)

    def test_the_metrics_of_the_dashboard_and_the_alerts_exist(self):
        output = io.BytesIO()
        status = guest.run(["sh", "-ec", BUSY_HOST], output=output)
        text = output.getvalue().decode()
        self.assertEqual(status, 0, text)
        # In a query, a metric is any word that a selector or a range follows.
        used = set(re.findall(r"(\w+)[{\[]", " ".join(queries()) + ALERTS.read_text()))
        used -= {"node_textfile_mtime_seconds"}  # The node exporter's own.
        self.assertIn("dctcp_ext_stalls_per_second", used)
        self.assertEqual(used - set(re.findall(r"^\w+", text, re.M)), set(), text)
        for query in queries():
            self.assertIn('{instance=~"$instance"', query)

    def test_the_metrics_service_writes_what_promtool_accepts(self):
        unit = (ROOT / "packaging/systemd/dctcp-ext-metrics.service").read_text()
        starts = [
            x.removeprefix("ExecStart=") for x in unit.splitlines() if "Exec" in x
        ]
        script = [
            "mount -t cgroup2 none /sys/fs/cgroup",
            "dctcpctl enable --prefix 10.0.0.0/8 --dev lo >/dev/null",
            "cd /run",
            *starts,
            "cat dctcp-ext.prom",
        ]
        output = io.BytesIO()
        status = guest.run(["sh", "-ec", "\n".join(script)], output=output)
        self.assertEqual(status, 0, output.getvalue())
        self.assertIn(b'dctcp_ext_finding{name="off"} 0', output.getvalue())
        self.promtool("check", "metrics", input=output.getvalue())
