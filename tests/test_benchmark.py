# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark's arithmetic, verdicts and command line."""

import json
import shlex
import subprocess
import unittest
from argparse import ArgumentParser, ArgumentTypeError

from dclib.bottleneck import Link
from dclib.traffic import jain, percentile
from lab import ROOT, units
from lab.benchmark import incast, targets
from lab.commands import incast as command

GRID_POINT = incast.Point(Link(10**9, 80, 32 * 1024, 9 * 1024), 400, 1 << 20)


def run(goodput=900.0, resent=0, rounds=(1000,), stalled_us=0):
    return {
        "goodput_mbps": goodput,
        "retransmitted_bytes": resent,
        "bytes": 1 << 20,
        "round_us": list(rounds),
        "elapsed_us": sum(rounds) + stalled_us,
        "complete": not stalled_us,
    }


def missed(**stacks):
    figures = {
        name: incast.summarise(GRID_POINT.link, [run(*values)])
        for name, values in stacks.items()
    }
    return [v.what for v in targets.judge_incast(GRID_POINT, figures) if not v.met]


class Arithmetic(unittest.TestCase):
    def test_jain(self):
        self.assertEqual(jain([5, 5, 5]), 1)
        self.assertEqual(jain([8, 0, 0, 0]), 0.25)
        self.assertEqual(jain([0, 0]), 0)

    def test_percentile_is_the_nearest_rank(self):
        values = range(200, 0, -1)
        got = [percentile(values, p) for p in (0, 50, 99, 100)]
        self.assertEqual(got, [1, 100, 198, 200])

    def test_a_stalled_round_counts(self):
        runs = [run(600, 0, [1000, 1000]), run(2, 1 << 19, [1000], stalled_us=5e6)]
        figures = incast.summarise(Link(), runs)
        self.assertEqual(figures.goodput_mbps, 301)
        self.assertEqual((figures.p50_round_ms, figures.p99_round_ms), (1, 5000))
        self.assertEqual((figures.retransmitted_percent, figures.runs_cut_off), (25, 1))

    def test_results_survive_json(self):
        results = {GRID_POINT: {"ours": incast.summarise(Link(), [run()])}}
        text = json.dumps(incast.to_json(results))
        self.assertEqual(incast.from_json(json.loads(text)), results)


class Verdicts(unittest.TestCase):
    def test_goodput(self):
        self.assertEqual(missed(ours=[850]), [])
        self.assertEqual(missed(ours=[849]), ["Mbit/s"])

    def test_best_peer(self):
        self.assertEqual(missed(ours=[883], cubic=[10], bbr=[900]), [])
        self.assertEqual(missed(ours=[881], cubic=[10], bbr=[900]), ["% of bbr"])

    def test_a_per_flow_queue_is_no_peer(self):
        self.assertEqual(missed(ours=[860, 9], dctcp_tuned_fq=[950, 0]), [])

    def test_waste_is_held_against_the_thriftiest_close_peer(self):
        peers = {"cubic": [809, 0], "bbr": [900, 9000], "dctcp": [811, 1000]}
        self.assertEqual(missed(ours=[900, 1250], **peers), [])
        self.assertEqual(missed(ours=[900, 1251], **peers), ["KB resent, by dctcp"])


class CommandLine(unittest.TestCase):
    def test_units(self):
        self.assertEqual(units.rate("2.5 Gbit/s"), 2_500_000_000)
        self.assertEqual([units.size(s) for s in ("97.5KB", "2p")], [99840, 3028])
        self.assertEqual(units.time_us("1.5ms"), 1500)
        for parse, text in (
            (units.rate, "1000"),
            (units.rate, "1tbit"),
            (units.size, "-1kb"),
            (units.size, "0"),
            (units.time_us, "80"),
        ):
            with self.subTest(text), self.assertRaises(ArgumentTypeError):
                parse(text)

    def test_every_point_can_be_measured_again(self):
        parser = ArgumentParser()
        command.add_arguments(parser)
        for point in [*targets.GRID, *targets.random_points(200, seed=7)]:
            args = parser.parse_args(shlex.split(point.command())[2:])
            again = incast.Point(command.parse_link(args), *args.senders, args.block)
            self.assertEqual(again, point)

    def test_candidates_for_k(self):
        def packets(*link):
            return [k / 1514 for k in command.candidates(Link(*link))]

        self.assertEqual(packets(10**9, 80, 32 * 1024), [4, 8, 10])
        self.assertEqual(packets(10**10, 300, 600 * 1024), [83, 166, 202])
        self.assertEqual(packets(10**10, 2000, 16 * 1024), [5])

    def test_refusals_name_their_cause(self):
        for words, cause in (
            ("incast --senders 10,x", "'x' is not a number from 1 to 10000"),
            ("incast --buffer 20", "must hold four packets"),
            ("incast --threshold 32kb", "below --buffer"),
            ("incast --stacks vegas", "'vegas' is not one of cubic,"),
            ("bench --only nowhere", "nothing to measure"),
            ("bench --peers-from /dev/null", "is not JSON"),
        ):
            argv = [ROOT / "scripts/dclab", *words.split()]
            done = subprocess.run(argv, capture_output=True, text=True, check=False)
            with self.subTest(words):
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(cause, done.stderr)
