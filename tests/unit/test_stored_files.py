# SPDX-License-Identifier: GPL-2.0-only
"""Results and configuration files of earlier releases open whole.

Each file in stored/ is named after its release's commit, and must not be edited.
That release wrote the JSON, by the "command" in it. A .conf is the example in its
dctcpctl(8). For dctcpctl's state, see tests/commands/test_dctcpctl_upgrade.py.
"""

import json
import unittest
from pathlib import Path
from unittest import mock

from ctl import config
from dclib.stacks import BASELINES, STACKS
from lab.commands import figures
from lab.measure import report
from lab.measure.benchmark import incast
from lab.measure.benchmark.parts import long_flows, random_links
from lab.measure.benchmark.session import Session

STORED = Path(__file__).with_name("stored")


def written(name):
    return json.loads((STORED / name).read_text())


def loaded(name):
    return report.load_json(STORED / name)


def numbers(node):
    if isinstance(node, dict):
        node = [x for key, x in node.items() if key not in ("version", "draw")]
    if isinstance(node, list):
        return [number for item in node for number in numbers(item)]
    return [] if isinstance(node, str) else [node]


class Results(unittest.TestCase):
    def test_load__keeps_every_figure_and_the_command(self):
        names = [path.name for path in STORED.glob("*.json")]
        self.assertTrue(names)
        for name in names:
            with self.subTest(name):
                old, new = written(name), loaded(name)
                self.assertEqual((old["version"], new["version"]), (1, 2))
                self.assertEqual(numbers(new), numbers(old))
                self.assertEqual(new["command"], old["command"])

    def test_long_flows__have_the_present_names(self):
        for name in "d0c6e8e-bench.json", "c841d97-bench.json":
            with self.subTest(name):
                old, new = written(name)["long_flows"], loaded(name)["long_flows"]
                self.assertEqual(new["hundreds"]["dctcp_ext"], old["crowd"]["ours"])
                for case, stacks in new.items():
                    self.assertCountEqual(stacks, long_flows.CASES[case])

    def test_experiment__fills_its_table(self):
        data = loaded("c841d97-all-to-all.json")
        (make,) = figures.experiment_tables("all-to-all").values()
        shown = [row[0] for row in make(data).rows]
        self.assertEqual(shown, ["dctcp+", "dctcp_ext", "dctcp_ext fq"])

    def test_random_links__are_found_without_a_recorded_draw(self):
        self.assertNotIn("draw", written("d0c6e8e-bench.json"))
        text = figures.BENCH["random"](loaded("d0c6e8e-bench.json"))
        self.assertIn("1 links of draw 1, dctcp_ext has a mean of 99.1%", text)

    def test_baselines__are_not_measured_again(self):
        session = Session(incast.Method(1, 10), Path(), STACKS, "")
        session.begun = True
        session.reuse(STORED / "d0c6e8e-bench.json")
        with mock.patch("lab.vm.guest.map_jobs", side_effect=AssertionError):
            results = session.incast("", random_links.points(1, seed=1), BASELINES)
        (stacks,) = results.values()
        self.assertEqual(stacks["cubic"].goodput_mbps, 196.122)


class Configuration(unittest.TestCase):
    def test_read__gives_what_that_release_read(self):
        prefixes = ["10.0.0.0/8", "fd00::/8"]
        options = {"threshold": "65p", "limit": "1572864b"}
        common = {
            "devices": {"eth0": options, "eth1": options},
            "sysctls": {"net.fine_rto.min_us": "1000"},
        }
        for commit, meant in {
            "d0c6e8e": config.Config(prefixes=prefixes, **common),
            "c841d97": config.Config(
                cgroups={"/system.slice/web.service": [*prefixes, "192.168.0.0/16"]},
                excludes=["10.200.0.0/16"],
                credit=True,
                credit_rate_mbit=25_000,
                **common,
            ),
        }.items():
            with self.subTest(commit):
                found = config.read(STORED / f"{commit}.conf", self.fail)
                self.assertEqual(found, meant)
