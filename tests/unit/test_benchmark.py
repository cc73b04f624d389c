# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark's arithmetic, verdicts and command line."""

import contextlib
import io
import json
import shlex
import subprocess
import tempfile
import unittest
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from unittest import mock

from dclib.scenarios.bottleneck import Link
from dclib.traffic import jain, percentile
from lab import ROOT, units
from lab.commands import bench
from lab.commands import incast as command
from lab.measure.benchmark import incast, targets
from lab.measure.benchmark.parts import (
    batched_acks,
    deep_buffers,
    grid,
    instructions,
    long_paths,
    random_links,
    web_search,
)

GRID_POINT = incast.Point(Link(10**9, 80, 32 * 1024, 9 * 1024), 400, 1 << 20)
FIXED = (*long_paths.POINTS, *batched_acks.POINTS, *deep_buffers.POINTS)


def run(goodput=900.0, resent=0, rounds=(1000,), stalled_us=0):
    return {
        "goodput_mbps": goodput,
        "retransmitted_bytes": resent,
        "bytes": 1 << 20,
        "round_us": list(rounds),
        "elapsed_us": sum(rounds) + stalled_us,
        "complete": not stalled_us,
    }


def figures(**stacks):
    return {n: incast.summarise(Link(), [run(*args)]) for n, args in stacks.items()}


def misses(verdicts):
    return [v.what for v in verdicts if not v.met]


def missed(judge=grid.judge, **stacks):
    return misses(judge({GRID_POINT: figures(**stacks)}))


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
        results = {GRID_POINT: {"dctcp_ext": incast.summarise(Link(), [run()])}}
        text = json.dumps(incast.to_json(results))
        self.assertEqual(incast.from_json(json.loads(text)), results)


class Verdicts(unittest.TestCase):
    def test_goodput(self):
        self.assertEqual(missed(dctcp_ext=[866]), [])
        self.assertEqual(missed(dctcp_ext=[865]), ["Mbit/s"])

    def test_best_baseline(self):
        self.assertEqual(missed(dctcp_ext=[883], cubic=[10], bbr=[900]), [])
        self.assertEqual(missed(dctcp_ext=[881], cubic=[10], bbr=[900]), ["% of bbr"])

    def test_a_per_flow_queue_is_no_baseline(self):
        self.assertEqual(missed(dctcp_ext=[870, 9], dctcp_tuned_fq=[950, 0]), [])

    def test_waste_is_held_against_the_thriftiest_close_baseline(self):
        stock = {"cubic": [809, 0], "bbr": [900, 9000], "dctcp": [811, 1000]}
        self.assertEqual(missed(dctcp_ext=[900, 1250], **stock), [])
        self.assertEqual(
            missed(dctcp_ext=[900, 1251], **stock), ["KB retransmitted, by dctcp"]
        )

    def test_other_links_need_95_percent(self):
        self.assertEqual(missed(targets.goodput, dctcp_ext=[95], bbr_tuned=[100]), [])
        self.assertEqual(
            missed(targets.goodput, dctcp_ext=[94], bbr=[100]), ["% of bbr"]
        )
        self.assertEqual(
            missed(targets.goodput, dctcp_ext=[0], bbr=[100]), ["% of bbr"]
        )

    def test_deep_buffers_allow_one_point_more_than_the_fastest_baseline(self):
        stock = {"cubic": [100, 1000], "cubic_tuned": [90, 90_000]}
        for resent, expected in (11_400, []), (11_500, ["% retransmitted, by cubic"]):
            got = missed(deep_buffers.judge, dctcp_ext=[100, resent], **stock)
            self.assertEqual(got, expected)

    def test_random_links_must_match_the_baseline_on_average(self):
        one, other = random_links.points(2, seed=1)
        for mbps, expected in (104, []), (103, ["mean % of the baseline"]):
            results = {
                one: figures(dctcp_ext=[96], bbr=[100]),
                other: figures(dctcp_ext=[mbps], bbr=[100]),
            }
            self.assertEqual(misses(random_links.judge(results, 2, 1)), expected)

    def test_costs_must_not_exceed_the_baselines(self):
        for part, key, stock, most in (
            (web_search, "short_p99_ms", "dctcp_tuned", 100),
            (instructions, "instructions", "dctcp", 105),
        ):
            for cost, met in (most, True), (most + 1, False):
                stacks = {stock: {key: 100}, "bbr_tuned": {key: 200}}
                (verdict,) = part.judge({"case": stacks | {"dctcp_ext": {key: cost}}})
                self.assertEqual(verdict.met, met)


class Economy(unittest.TestCase):
    def test_seeds_stop_for_the_steady_and_the_far_behind_but_never_dctcp_ext(self):
        goodputs = {
            "cubic": [400],
            "bbr": [800, 700, 800, 800, 800],
            "dctcp_ext": [100] * 5,
            "dctcp_tuned": [900, 905],
        }

        @contextlib.contextmanager
        def star(_link, name, _senders):
            yield mock.Mock(incast=lambda seed, **_: run(goodputs[name][seed - 1]))

        self.enterContext(mock.patch.object(incast, "star", star))
        self.enterContext(mock.patch.object(incast, "stack_of", lambda j: j["stack"]))
        with mock.patch("lab.vm.guest.map_jobs", lambda f, jobs, **_: map(f, jobs)):
            how = incast.Method(5, 10, stop_early=True)
            results = incast.measure(((GRID_POINT, name) for name in goodputs), how)
        got = {n: f.goodput_by_seed_mbps for n, f in results[GRID_POINT].items()}
        self.assertEqual(got, goodputs)

    def test_baselines_are_reused_and_dctcp_ext_is_not(self):
        measured = []

        def map_jobs(_function, jobs, *_, **__):
            for job in jobs:
                measured.extend(job.get("stacks") or [job["stack"]])
                if "case" in job:
                    yield {"instructions": 100, "acks_a_segment": 0.5}
                else:
                    yield {name: [run()] for name in job["stacks"]}

        out = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch("lab.vm.guest.map_jobs", map_jobs))
        self.enterContext(mock.patch("lab.vm.kernels.get")).return_value.release = "6"
        self.enterContext(mock.patch("lab.vm.deps.need"))
        self.enterContext(contextlib.redirect_stdout(io.StringIO()))
        parser = ArgumentParser()
        bench.add_arguments(parser)
        words = ["--parts", "batched-acks,instructions", "--out", str(out)]
        for more in [], ["--baselines-from", str(out / "bench.json")]:
            measured.clear()
            bench.run(parser.parse_args(words + more))
        self.assertEqual(measured, ["dctcp_ext"] * 4)
        saved = json.loads((out / "bench.json").read_text())
        self.assertEqual([target["met"] for target in saved["targets"]], [True] * 4)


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
        for point in [*grid.GOALS, *FIXED, *random_links.points(200, seed=2)]:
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
            ("incast --stacks ours", "'ours' is not one of cubic, cubic_tuned,"),
            ("incast --ack-batch 5us", "from 10us to 100ms"),
            ("bench --only nowhere", "nothing to measure"),
            ("bench --baselines-from /dev/null", "is not JSON"),
        ):
            argv = [ROOT / "scripts/dclab", *words.split()]
            done = subprocess.run(argv, capture_output=True, text=True, check=False)
            with self.subTest(words):
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(cause, done.stderr)
