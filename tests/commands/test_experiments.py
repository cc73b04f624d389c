# SPDX-License-Identifier: GPL-2.0-only
# tier: full
"""Each experiment, cut short, shows the effect that it is there to show."""

import itertools
import json

import test_fabric_commands


class Experiments(test_fabric_commands.Command):
    def rows(self, name, options, stacks="cubic_tuned,dctcp_ext"):
        done = self.dclab("experiment", name, "--stacks", stacks, *options.split())
        self.assertIn("dctcp_ext", done.stdout)
        self.assertEqual((self.folder / f"out/{name}.png").read_bytes()[1:4], b"PNG")
        return json.loads((self.folder / f"out/{name}.json").read_text())["rows"]

    def test_queue__stays_near_k(self):
        cubic, ext = self.rows("queue", "--flows 2 --duration 150ms")
        self.assertGreater(cubic["p99_packets"], 200)
        self.assertAlmostEqual(ext["p99_packets"], 22, delta=8)
        self.assertGreater(ext["goodput_mbps"], 940)

    def test_convergence__is_fair(self):
        (ext,) = self.rows("convergence", "--step 100ms", "dctcp_ext")
        self.assertGreater(ext["jain"], 0.9)
        self.assertEqual(len(ext["interval_mbps"]), 5)

    def test_short_requests__do_not_wait_behind_a_full_buffer(self):
        cubic, ext = self.rows("short-requests", "--duration 200ms")
        self.assertLess(ext["p50_ms"], cubic["p50_ms"] * 0.7)

    def test_all_to_all__takes_about_the_time_on_the_wire(self):
        (ext,) = self.rows("all-to-all", "--hosts 11 --rounds 2", "dctcp_ext")
        self.assertEqual(len(ext["times_us"]), 22)
        wire_ms = 10 * 25 * 1024 * 8 / 956e3
        self.assertAlmostEqual(ext["p50_ms"] / wire_ms, 1.3, delta=0.3)

    def test_buffer_pressure__costs_only_cubic_packets(self):
        rows = self.rows("buffer-pressure", "--duration 60ms")
        lost = {(r["stack"], r["long_flows"]) for r in rows if r["drops_a_query"]}
        self.assertIn(("cubic_tuned", 10), lost)
        self.assertEqual({stack for stack, _ in lost}, {"cubic_tuned"})

    def test_memcached__needs_credit_only_at_the_client(self):
        stacks = "cubic,receiver_only,dctcp_ext"
        options = "--servers 12 --value 6000 --gets 10"
        stock, credit, _ = self.rows("memcached", options, stacks)
        self.assertGreater(stock["drops"], 0)
        self.assertEqual(credit["drops"], 0)
        self.assertLess(credit["p99_ms"], 2)

    def test_messages__short_ones_go_first_and_long_ones_keep_the_link(self):
        options = "--cases w4,overload --messages 400"
        plain, ours, _, overload = self.rows(
            "messages", options, "dctcp_ext,priorities"
        )
        self.assertEqual((ours["seeds"], ours["messages"]), ([1, 2, 3], 1200))
        self.assertLess(ours["medium_p50"], plain["medium_p50"] * 3 / 4)
        self.assertEqual(sum(point["messages"] for point in ours["curve"]), 1200)
        self.assertEqual((overload["seeds"], overload["unfinished"]), ([1], 0))
        self.assertAlmostEqual(overload["long_percent"], 70, delta=20)
        self.assertTrue((self.folder / "out/messages-w4.png").exists())

    def test_permutation__is_limited_by_the_bisection(self):
        thin, star = self.rows(
            "permutation",
            "--fabric clos:leaves=2,spines=1,hosts=4 --fabric star:hosts=8 "
            "--permutations 2 --duration 15ms",
            "dctcp_ext",
        )
        self.assertGreater(star["mean_mbps"], 850)
        self.assertLess(thin["mean_mbps"], 800)

    def failover(self, traffic):
        """For each failure, the figures of dctcp_ext and those of tuned dctcp."""
        options = f"--routing central --traffic {traffic}"
        tuned, ext = self.rows("failover", options, "dctcp_tuned,dctcp_ext")
        return {
            failure: [
                {key: row[f"{failure}_{key}"] for key in ("stall_ms", "hole")}
                for row in (ext, tuned)
            ]
            for failure in ("link", "switch")
        }

    def test_failover__long_flows_resume_first_and_spare_the_hole(self):
        for failure, (ext, tuned) in self.failover("long").items():
            with self.subTest(failure, ext=ext, tuned=tuned):
                self.assertTrue(15 < ext["stall_ms"] < 50)
                self.assertLessEqual(ext["stall_ms"], tuned["stall_ms"])
                self.assertTrue(0 < ext["hole"] <= 2 * tuned["hole"])

    def test_failover__an_incast_resumes_first(self):
        """Its close retries send many times the baseline's packets into the failure.

        Only the limit on each host's retries to a silent address bounds them.
        """
        hosts, retries = 12, 150
        for failure, (ext, tuned) in self.failover("incast").items():
            with self.subTest(failure, ext=ext, tuned=tuned):
                self.assertTrue(15 < ext["stall_ms"] < 50)
                self.assertLessEqual(ext["stall_ms"], tuned["stall_ms"])
                self.assertTrue(0 < ext["hole"] <= hosts * retries)

    def test_roll_out__credit_on_the_receiver_is_the_step_that_counts(self):
        self.dclab("experiment", "roll-out", "--rounds", "2")
        rows = json.loads((self.folder / "out/roll-out.json").read_text())["rows"]
        (tuned,) = (row for row in rows if row["stack"] == "dctcp_tuned")
        for row, case in itertools.product(rows, ("droptail", "marking", "uneven")):
            mbps, baseline = row[f"{case}_mbps"], tuned[f"{case}_mbps"]
            with self.subTest(case, row=row, baseline=baseline):
                if "credit" in row["receiver"]:
                    self.assertGreaterEqual(mbps, baseline)
                    self.assertLess(row[f"{case}_resent"], 1)
                    if case != "uneven":  # whose servers leave the link idle at first
                        self.assertGreater(mbps, 800)
                elif row["stack"] == "cubic":
                    self.assertLess(mbps, 100)
                elif row["percent"] == 100:
                    self.assertGreaterEqual(mbps, baseline)

    def test_web_search__plays_the_users_sizes(self):
        (self.folder / "sizes.csv").write_text("KB,CDF\n10,0.5\n200,0.5\n400,1\n")
        options = "--sizes sizes.csv --flows 40 --queries 10 --fabric clos"
        for row in self.rows("web-search", options):
            self.assertEqual(
                {name: len(times) for name, times in row["times_us"].items()},
                {"query": 10, "short": 20, "medium": 20, "long": 0},
            )
            self.assertLess(row["short_p50_ms"], row["medium_p50_ms"])
