# SPDX-License-Identifier: GPL-2.0-only
"""What dclab mixes draws, how it judges, and what it runs again."""

import contextlib
import dataclasses
import io
import json
import subprocess
import tempfile
import unittest
from argparse import ArgumentParser
from pathlib import Path
from unittest import mock

from lab import ROOT, units
from lab.commands import mixes
from lab.measure.mixes import verdict
from lab.measure.mixes.draw import CROWDS, Kind, Mix, Site, Tenant, draw
from lab.measure.mixes.verdict import Attempt, Tally

MIXES = [draw(seed) for seed in range(500)]
PLAIN = dataclasses.replace(MIXES[0].site, loss_percent=0, half_upgraded=False)


def run(*costs_ms: float, share: float = 0) -> dict[str, object]:
    tenants = [{"ms": ms, "share": share} for ms in costs_ms]
    counts = dict.fromkeys(("drops", "timeouts", "tail_probes"), 0)
    return {"tenants": tenants, "counters": {"grants": 7}} | counts


def attempt(trial: float, stock: float, tuned: float) -> Attempt:
    return Attempt(run(trial), run(stock), run(tuned))


class Draw(unittest.TestCase):
    def test_a_seed_always_draws_the_same(self) -> None:
        self.assertEqual([draw(seed) for seed in range(500)], MIXES)
        self.assertEqual(len(set(MIXES)), len(MIXES))

    def test_every_setting_and_every_kind_varies(self) -> None:
        for field in dataclasses.fields(Site):
            values = {getattr(mix.site, field.name) for mix in MIXES[:100]}
            self.assertGreater(len(values), 1, field.name)
        self.assertEqual({t.kind for m in MIXES[:100] for t in m.tenants}, set(Kind))
        ratios = {mix.site.told_mbit / mix.site.mbit for mix in MIXES}
        self.assertLessEqual({0, 0.1, 1, 10}, ratios)

    def test_a_mix_is_consistent(self) -> None:
        for mix in MIXES:
            site, kinds = mix.site, [tenant.kind for tenant in mix.tenants]
            self.assertIn(len(kinds), (1, 2, 3))
            self.assertIn(kinds[0], CROWDS)
            self.assertEqual(Kind.NEIGHBOUR in kinds, bool(site.uplink))
            self.assertFalse(site.speedless and site.told_mbit)
            self.assertGreaterEqual(site.port, 12 * site.mtu)


class Verdicts(unittest.TestCase):
    def test_harm_is_a_quarter_over_both_baselines(self) -> None:
        for costs, expected in (
            ((12.6, 10, 1), set()),
            ((12.8, 10, 1), {0}),
            ((12.8, 1, 10), {0}),
            ((12.8, 11, 1), set()),
            ((0.3, 0.1, 0.1), set()),
            ((50, 0, 1), set()),
        ):
            self.assertEqual(attempt(*costs).worse_off(), expected, costs)

    def test_half_an_equal_share_excuses_any_but_a_lone_tenant(self) -> None:
        for share, expected in (0.25, set()), (0.24, {0}):
            pair = Attempt(run(9, 1, share=share), run(1, 1), run(1, 1))
            self.assertEqual(pair.worse_off(), expected)
        self.assertEqual(Attempt(run(9, share=0.9), run(1), run(1)).worse_off(), {0})

    def test_harm_must_strike_the_same_tenant_every_time(self) -> None:
        first, second = (
            Attempt(run(*costs), run(1, 1), run(1, 1)) for costs in ((9, 1), (1, 9))
        )
        self.assertEqual(verdict.harmed([first, first]), {0})
        self.assertEqual(verdict.harmed([first, second]), set())

    def test_rescue_is_within_twice_the_best(self) -> None:
        mix = Mix(PLAIN, (Tenant(Kind.FAN_OUT, 8),))
        for costs, expected in (
            ((20, 51, 10), {0: True}),
            ((21, 51, 10), {0: False}),
            ((21, 50, 10), {}),
            ((10, 51, 51), {0: True}),
        ):
            found = verdict.rescues(mix, "receiver_only", attempt(*costs))
            self.assertEqual(found, expected, costs)

    def test_only_upgraded_senders_must_cope_with_pushes_and_loss(self) -> None:
        lossy, failed = dataclasses.replace(PLAIN, loss_percent=1), attempt(99, 99, 1)
        for site, kind in (PLAIN, Kind.PUSHES), (lossy, Kind.POOL):
            half = dataclasses.replace(site, half_upgraded=True)
            for where, stack, expected in (
                (site, "receiver_only", {}),
                (half, "credit", {}),
                (site, "credit", {0: False}),
            ):
                mix = Mix(where, (Tenant(kind, 8),))
                self.assertEqual(verdict.rescues(mix, stack, failed), expected)

    def test_the_bounds_of_passing(self) -> None:
        for figures, expected in (
            (("credit", 200, 4, 10, 9), True),
            (("credit", 200, 5, 10, 10), False),
            (("credit", 200, 0, 100, 89), False),
            (("credit", 49, 1, 0, 0), False),
            (("credit", 1, 0, 0, 0), True),
            (("cubic", 50, 1, 10, 0), True),
            (("cubic", 50, 2, 0, 0), False),
        ):
            self.assertEqual(Tally(*figures).passed, expected, figures)


class Command(unittest.TestCase):
    """Guests are replaced by one in which credit harms all of seed 1."""

    def setUp(self) -> None:
        self.out = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.saved = self.out / "mixes.json"
        self.jobs: list[tuple[int, str]] = []
        self.enterContext(mock.patch("lab.vm.guest.map_jobs", self.map_jobs))
        self.enterContext(mock.patch("lab.vm.kernels.get")).return_value.release = "6"
        self.enterContext(mock.patch("lab.vm.deps.need"))

    def map_jobs(self, _function: object, jobs: list[dict], **_: object) -> list:
        made = [(job["seed"], job["stack"]) for job in jobs]
        self.jobs += made
        return [
            run(*[9 if job == (1, "credit") else 1] * len(draw(job[0]).tenants))
            for job in made
        ]

    def mixes(self, words: str) -> tuple[int, str]:
        parser = ArgumentParser()
        mixes.add_arguments(parser)
        self.jobs.clear()
        args = parser.parse_args([*words.split(), "--out", str(self.out)])
        with contextlib.redirect_stdout(io.StringIO()) as output:
            return mixes.run(args), output.getvalue()

    def test_harm_is_confirmed_named_and_saved(self) -> None:
        status, output = self.mixes("--stack credit --seeds 0-1")
        self.assertEqual(status, 1)
        self.assertEqual([self.jobs.count((s, "credit")) for s in (0, 1)], [1, 4])
        self.assertIn(f"{draw(1).tenants[0]}: HARMED", output)
        self.assertIn("dclab mixes --stack credit --seeds 1 ", output)
        self.assertNotIn("seed 0", output)
        self.assertEqual(list(json.loads(self.saved.read_text())["harmed"]), ["1"])

    def test_verbose_shows_every_mix_and_the_counters(self) -> None:
        status, output = self.mixes("--seeds 0 --verbose")
        self.assertEqual(status, 0)
        self.assertRegex(output, "(?s)seed 0.*stock 1 ms.*receiver_only: .* grants=7")

    def test_baselines_are_reused_only_for_the_same_mix(self) -> None:
        self.mixes("--stack credit --seeds 0-1")
        earlier = json.loads(self.saved.read_text())
        earlier["mixes"]["0"]["mix"]["site"]["port"] += 1
        self.saved.write_text(json.dumps(earlier))
        self.mixes(f"--stack credit --seeds 0-1 --baselines-from {self.saved}")
        baselines = [job for job in self.jobs if job[1] != "credit"]
        self.assertEqual(baselines, [(0, "cubic"), (0, "cubic_tuned")])
        self.assertEqual(len(self.jobs), 7)

    def test_stock_on_trial_gets_a_run_of_its_own(self) -> None:
        self.mixes("--stack cubic --seeds 0")
        self.assertEqual(self.jobs.count((0, "cubic")), 2)

    def test_seeds_are_read_and_shown(self) -> None:
        self.assertEqual(units.seeds("3-5,9,4"), [3, 4, 5, 9])
        self.assertEqual(units.show_seeds([3, 4, 5, 9]), "3-5,9")

    def test_refusals_name_their_cause(self) -> None:
        self.saved.write_text('{"version": 1}')
        for words, cause in (
            ("--seeds 5-3", "runs backwards"),
            ("--seeds 1,x", "'x' is not a number"),
            ("--seeds 0-99999", "more than 10000 seeds"),
            ("--stack bbr", "'bbr' is not one of receiver_only, credit, dctcp_ext"),
            ("--baselines-from /dev/null", "is not JSON"),
            (f"--baselines-from {self.saved}", "does not hold results of mixes"),
        ):
            argv = [ROOT / "scripts/dclab", "mixes", *words.split()]
            done = subprocess.run(argv, capture_output=True, text=True, check=False)
            with self.subTest(words):
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(cause, done.stderr)
