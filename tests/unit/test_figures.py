# SPDX-License-Identifier: GPL-2.0-only
"""dclab figures rewrites the tables that it has results for, and nothing else."""

import argparse
import contextlib
import io
import json
import shutil
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import docutils.core

from dclib.stacks import ABLATIONS, COMPARED
from lab import ROOT, LabError
from lab.commands import figures
from lab.commands.experiment import EXPERIMENTS
from lab.measure import ablation, cost_tables, manual, report
from lab.measure.benchmark.parts import (
    batched_acks,
    credit,
    credit_paths,
    deep_buffers,
    grid,
    long_flows,
    long_paths,
    random_links,
)

OTHER_LINKS = *long_paths.POINTS, *batched_acks.POINTS, *deep_buffers.POINTS


def bench(stacks=(*COMPARED, *ABLATIONS), **method):
    def found(name):
        mbps, resent = (777.0, 66.0) if name == "dctcp_ext" else (555.0, 44.0)
        return {
            "goodput_mbps": mbps,
            "goodput_by_seed_mbps": [mbps] * 5,
            "percent_of_limit": 50.0,
            "p50_round_ms": 1.0,
            "p99_round_ms": 2.0,
            "retransmitted_bytes": 1000,
            "retransmitted_percent": resent,
            "runs_cut_off": 0,
        }

    link_keys = "rate", "rtt_us", "buffer", "threshold", "jitter_us", "ack_batch_us"
    return {
        "command": ["dclab", "bench"],
        "kernel": "6.12.1",
        "method": {"seeds": 5, "rounds": 10, "sysctls": {}} | method,
        "draw": {"count": 20, "seed": 1},
        "incast": [
            {
                "link": {key: getattr(point.link, key) for key in link_keys},
                "senders": point.senders,
                "block": point.block,
                "stacks": {name: found(name) for name in stacks},
            }
            for point in [*grid.GOALS, *OTHER_LINKS, *random_links.points(20, seed=1)]
        ],
        "long_flows": {
            case: {name: {"goodput_mbps": 900.0} for name in names if name in stacks}
            for case, names in long_flows.CASES.items()
        },
        "targets": [],
    }


def experiment(name, *words):
    row = dict.fromkeys(EXPERIMENTS[name].COLUMNS, 12.34) | {"stack": "dctcp_ext"}
    return {"command": ["dclab", "experiment", name, *words], "rows": [row]}


def ablated(*names):
    def run(mbps):
        case = {"mbps": mbps, "resent": 7}
        return {"named": {"deep": case}, "drawn": {"0": case}, "credit": {"0": case}}

    runs = {ablation.WHOLE: run(800), "some_rule": run(600), "small_rule": run(760)}
    return {"command": ["dclab", "ablate", *names], "speed": runs, "safety": runs}


def cost(*parts):
    keys = "instructions", "acks_a_segment", "timer_starts_an_ack"
    results = [
        {"job": job, "figures": dict.fromkeys(keys, 4321.0)}
        for part in parts
        for job in cost_tables.jobs(part)
    ]
    return {"command": ["dclab", "cost"], "results": results}


class Figures(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.root / "Documentation").mkdir()
        for page in manual.pages(ROOT):
            shutil.copy(page, self.root / page.relative_to(ROOT))
        self.enterContext(mock.patch.object(figures, "ROOT", self.root))
        self.before = self.texts()

    def texts(self):
        return {page.name: page.read_text() for page in manual.pages(self.root)}

    def rewrite(self, *runs):
        """Return the names of the tables that were rewritten."""
        paths = [self.root / f"{i}.json" for i in range(len(runs))]
        for path, run in zip(paths, runs, strict=True):
            path.write_text(json.dumps({"version": report.JSON_VERSION} | run))
        with contextlib.redirect_stdout(io.StringIO()) as output:
            figures.run(argparse.Namespace(results=paths))
        lines = output.getvalue().splitlines()
        return {line.split()[1] for line in lines if line.endswith("rewritten")}

    def test_each_table_has_one_place_and_each_place_a_table(self):
        places = [name for page in manual.pages(ROOT) for name in manual.names(page)]
        tables = [*figures.BENCH, *cost_tables.TABLES, *ablation.TABLES]
        tables += [t for name in EXPERIMENTS for t in figures.experiment_tables(name)]
        self.assertEqual(sorted(places), sorted(tables))

    def test_a_benchmark_fills_its_tables_and_then_changes_nothing(self):
        self.assertEqual(
            self.rewrite(bench()),
            {"method", "grid", "ablations", "long-flows", "random", "shortfalls"},
        )
        after = self.texts()
        changed = {name for name in after if after[name] != self.before[name]}
        self.assertEqual(changed, {"figures.rst"})
        self.assertIn("of draw 1, dctcp_ext has a mean of 140.0%", after["figures.rst"])
        self.rewrite(bench())
        self.assertEqual(self.texts(), after)

    def test_the_readme_takes_the_credit_part(self):
        found = {"goodput_mbps": 777.0, "retransmitted_percent": 0.5}
        saved = {
            key: dict.fromkeys(rows, dict.fromkeys(stacks, found))
            for key, (rows, stacks) in credit.GROUPS.items()
        }
        self.assertIn("headline", self.rewrite(bench() | saved))
        self.assertRegex(self.texts()["README.md"], r"1000 senders +\| +777 \(0.5%\)")
        # The grid has the other stacks on that link.
        self.assertRegex(
            self.texts()["figures.rst"], r"\n1000 at 10 Gbit/s +777 \(0.5%\)\n"
        )

    def test_only_blocks_change_and_the_pages_still_parse(self):
        runs = [experiment(name, "--out", "x") for name in EXPERIMENTS]
        self.rewrite(bench(), cost(*cost_tables.TITLES), *runs)
        for name in "figures.rst", "cost.rst", "experiments.rst":
            text = self.texts()[name]
            self.assertNotEqual(text, self.before[name])
            docutils.core.publish_doctree(text, settings_overrides={"halt_level": 2})
            old, new = (
                [piece.split(".. figures:")[0] for piece in page.split("\n.. end\n")]
                for page in (self.before[name], text)
            )
            self.assertEqual(new, old)

    def test_only_rules_that_earn_much_are_shown_but_all_are_printed(self):
        self.assertEqual(self.rewrite(ablated()), set(ablation.TABLES))
        self.assertRegex(self.texts()["figures.rst"], r"\nsome rule +75\n=")
        self.assertEqual(
            ablation.table(ablated()["speed"]).rows[-1],
            ["small rule", 95, 95, 95, 7, 95, 95],
        )

    def test_every_link_where_stock_tcp_is_ahead_is_shown(self):
        data = bench()
        for point, mbps in zip(data["incast"][-2:], (530.0, 444.0), strict=True):
            point["stacks"]["dctcp_ext"]["goodput_mbps"] = mbps
        (row,) = figures.BENCH["shortfalls"](data).rows
        self.assertEqual([row[0], *row[-3:]], ["random", "80.0", 44.0, 66.0])

    def test_every_path_where_credit_is_slower_is_shown(self):
        found = {"goodput_mbps": 100.0, "retransmitted_percent": 0}
        saved = {c: dict.fromkeys(s, found) for c, s in credit_paths.CASES.items()}
        saved[credit_paths.FAT_TREE]["credit"] = found | {"goodput_mbps": 94.0}
        (row,) = figures.BENCH["credit-paths"]({credit_paths.KEY: saved}).rows
        self.assertEqual(row[0], credit_paths.FAT_TREE)

    def test_an_excerpt_leaves_out_rows_and_columns(self):
        (make,) = figures.experiment_tables("failover").values()
        data = experiment("failover")
        self.assertRaises(KeyError, make, data)
        data["rows"].append(data["rows"][0] | {"routing": "bgp"})
        self.assertEqual([row[0] for row in make(data).rows], ["bgp"])
        self.assertNotIn("back, ms", make(data).header)

    def test_part_of_a_run_leaves_the_other_tables(self):
        runs = bench(("dctcp_ext", *ABLATIONS)), cost("qdisc")
        self.assertEqual(self.rewrite(*runs), {"ablations", "cost-qdisc"})

    def test_a_refusal_names_its_cause_and_changes_nothing(self):
        for run, cause in (
            (bench(sysctls={"net.fine_rto.min_us": "1"}), "no --sysctl"),
            (experiment("queue", "--rate=10gbit"), "no --rate"),
            (ablated("some_rule"), "every rule"),
            ({"command": ["dclab", "demo"]}, "not from dclab bench"),
            (bench() | {"incast": 3}, "damaged"),
            ({"version": 3}, "version 1 to 2"),
            ({"version": 1, "long_flows": 3}, "damaged"),
        ):
            with self.subTest(cause), self.assertRaisesRegex(LabError, cause):
                self.rewrite(cost("qdisc"), run)
        with self.assertRaisesRegex(LabError, "fill no table"):
            self.rewrite(bench(["dctcp_ext"]))
        self.assertEqual(self.texts(), self.before)
