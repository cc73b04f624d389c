# SPDX-License-Identifier: GPL-2.0-only
"""Each experiment, cut short, shows the effect that it is there to show."""

import json

import test_fabric_commands


class Experiments(test_fabric_commands.Command):
    def rows(self, name, options, stacks="cubic_tuned,ours"):
        done = self.dclab("experiment", name, "--stacks", stacks, *options.split())
        self.assertIn("ours", done.stdout)
        self.assertEqual((self.folder / f"out/{name}.png").read_bytes()[1:4], b"PNG")
        return json.loads((self.folder / f"out/{name}.json").read_text())["rows"]

    def test_queue__stays_near_k(self):
        cubic, ours = self.rows("queue", "--flows 2 --duration 150ms")
        self.assertGreater(cubic["p99_packets"], 200)
        self.assertAlmostEqual(ours["p99_packets"], 22, delta=8)
        self.assertGreater(ours["goodput_mbps"], 940)

    def test_convergence__is_fair(self):
        (ours,) = self.rows("convergence", "--step 100ms", "ours")
        self.assertGreater(ours["jain"], 0.9)
        self.assertEqual(len(ours["interval_mbps"]), 5)

    def test_short_requests__do_not_wait_behind_a_full_buffer(self):
        cubic, ours = self.rows("short-requests", "--duration 200ms")
        self.assertLess(ours["p50_ms"], cubic["p50_ms"] * 0.7)

    def test_all_to_all__takes_about_the_time_on_the_wire(self):
        (ours,) = self.rows("all-to-all", "--hosts 11 --rounds 2", "ours")
        self.assertEqual(len(ours["times_us"]), 22)
        wire_ms = 10 * 25 * 1024 * 8 / 956e3
        self.assertAlmostEqual(ours["p50_ms"] / wire_ms, 1.3, delta=0.3)

    def test_buffer_pressure__costs_only_cubic_packets(self):
        rows = self.rows("buffer-pressure", "--duration 60ms")
        lost = {(r["stack"], r["long_flows"]) for r in rows if r["drops_a_query"]}
        self.assertIn(("cubic_tuned", 10), lost)
        self.assertEqual({stack for stack, _ in lost}, {"cubic_tuned"})

    def test_permutation__is_limited_by_the_bisection(self):
        thin, star = self.rows(
            "permutation",
            "--fabric clos:leaves=2,spines=1,hosts=4 --fabric star:hosts=8 "
            "--permutations 2 --duration 15ms",
            "ours",
        )
        self.assertGreater(star["mean_mbps"], 850)
        self.assertLess(thin["mean_mbps"], 800)

    def test_web_search__plays_the_users_sizes(self):
        (self.folder / "sizes.csv").write_text("KB,CDF\n10,0.5\n200,0.5\n400,1\n")
        options = "--sizes sizes.csv --flows 40 --queries 10 --fabric clos"
        for row in self.rows("web-search", options):
            self.assertEqual(
                {name: len(times) for name, times in row["times_us"].items()},
                {"query": 10, "short": 20, "medium": 20, "long": 0},
            )
            self.assertLess(row["short_p50_ms"], row["medium_p50_ms"])
