# SPDX-License-Identifier: GPL-2.0-only
"""The experiment "messages": its load, its curves, its targets and its tables."""

import itertools
import json
import math
import unittest
from types import SimpleNamespace

from dclib import topo
from dclib.scenarios import messages as scenario
from lab.measure.experiments import messages


def row(case, stack, slowdown=1.5):
    outcome = scenario.Outcome([(size, slowdown) for size in (100, 10**4, 10**5)])
    outcome.long_percent = 75.0
    run = {"case": case, "stack": stack, "seed": 1, "outcome": vars(outcome)}
    return messages.pool([run])


def missed(rows):
    return {(v.where, v.what) for v in messages.judge(rows) if not v.met}


class Messages(unittest.TestCase):
    def test_clos__is_limited_by_what_crosses_its_core(self):
        """Of 56 pairs, 16 lead out of a pod, over its two links."""
        clos = topo.parse(messages.CASES["clos"].fabric)
        self.assertEqual(clos.details()["oversubscription"], 2)
        fabric = SimpleNamespace(topology=clos, switches=clos.switches)
        self.assertAlmostEqual(scenario._capacity(fabric) * 16 / 56, 2)

    def test_curve__joins_sparse_bins_and_never_parts_a_size(self):
        counts = {100: 500, 200: 200, 400: 200, 800: 900, 10**6: 10}
        slowdowns = [(size, 2.0) for size, n in counts.items() for _ in range(n)]
        found = [point["messages"] for point in messages.curve(slowdowns)]
        self.assertEqual(found, [500, 400, 910])

    def test_unfinished__miss_the_targets_and_leave_valid_json(self):
        rows = [row(case, "credit", math.inf) for case in ("w3", "overload")]
        json.dumps(rows, allow_nan=False)
        self.assertEqual(
            missed(rows),
            {("w3, credit", "short_p99"), ("overload, credit", "unfinished")},
        )

    def test_ratios__need_the_baseline(self):
        rows = [row("w4-10g", stack, 4) for stack in messages.JUDGED]
        self.assertEqual(missed(rows), set())
        rows.append(row("w4-10g", "dctcp_tuned", 24))
        self.assertEqual(missed(rows), {("w4-10g, priorities", "short_p99")})

    def test_tables__need_all_their_cases(self):
        rows = [
            *itertools.starmap(row, itertools.product(messages.CASES, messages.SHOWN))
        ]
        tables = {name: make({"rows": rows}) for name, make in messages.TABLES.items()}
        self.assertEqual([len(table.rows) for table in tables.values()], [3, 8, 15])
        self.assertEqual(tables["messages-p99"].note, "")
        w4 = {"rows": [r for r in rows if r["case"] == "w4"]}
        messages.TABLES["messages-headline"](w4)
        for name in "messages-p99", "messages-hard":
            self.assertRaises(KeyError, messages.TABLES[name], w4)
