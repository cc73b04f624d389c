# SPDX-License-Identifier: GPL-2.0-only
"""The lab must not mistake a broken run for a good one."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from dclib.testing import ktap
from lab import ROOT, LabError
from lab.checks import suite, verdict
from lab.checks.verdict import Tally
from lab.vm import archive, cache, deps, guest, kernels


class Verdicts(unittest.TestCase):
    def test_ktap(self):
        for output, status, expected in [
            ("1..2\nok 1 a\nok 2 b\n", 0, Tally(2, 0)),
            ("1..2\nok 1 a\nnot ok 2 b\n", 1, Tally(1, 1)),
            ("1..2\nok 1 a\nok 2 b # SKIP no reason\n", 0, Tally(1, 1)),
            ("1..3\nok 1 a\n# ok 2 b\n", None, Tally(1, 2)),
            ("1..1\nok 1 a\n", 139, Tally(1, 1)),
            ("ok 1 a\n", 0, Tally(1, 1)),
            ("1..0\n", 0, Tally(0, 1)),
            ("", 0, Tally(0, 1)),
        ]:
            with self.subTest(output):
                self.assertEqual(verdict.ktap(output, status), expected)

    def test_only_a_guest_without_virtual_time_may_skip_for_it(self):
        output = "1..2\nok 1 a\nok 2 b # SKIP needs virtual time: why\n"
        self.assertEqual(verdict.ktap(output, 0), Tally(1, 1))
        self.assertEqual(verdict.ktap(output, 0, virtual_time=False), Tally(1, 0))
        output = output.replace("virtual time", "root")
        self.assertEqual(verdict.ktap(output, 0, virtual_time=False), Tally(1, 1))

    def test_causes_leave_out_only_what_passed(self):
        causes = ["# why", "not ok 1 a", "ok 2 b # SKIP no root"]
        passed = [f"ok {number} c" for number in range(3, 99)]
        self.assertEqual(verdict.causes("\n".join(causes + passed)), causes)

    def test_unittest(self):
        for output, status, expected in [
            ("Ran 3 tests in 0.1s\n\nOK\n", 0, Tally(3, 0)),
            ("Ran 3 tests in 0.1s\n\nOK (skipped=1)\n", 0, Tally(2, 1)),
            ("Ran 3 tests in 0.1s\n\nFAILED (failures=1, errors=1)\n", 1, Tally(1, 2)),
            ("Ran 0 tests in 0.0s\n\nOK\n", 0, Tally(0, 1)),
            ("Segmentation fault\n", 139, Tally(0, 1)),
        ]:
            with self.subTest(output):
                self.assertEqual(verdict.unittest(output, status), expected)


class InFolder(unittest.TestCase):
    def setUp(self):
        name = self.enterContext(tempfile.TemporaryDirectory(suffix=" odd, name"))
        self.folder = Path(name)


class Setup(InFolder):
    def test_misspelt_guest_is_refused(self):
        path = self.folder / "test.py"
        path.write_text("#!/usr/bin/python3\n# guests: uml quemu\n")
        self.assertRaisesRegex(LabError, "takes any of", suite.labels, path)

    def test_only_the_emulators_own_fault_is_tried_again(self):
        def run(*_, **__):
            guest._verdict(self.folder, True, guest.Options("qemu-6.12"))

        def oops(kind, byte):
            return f"Oops: {kind}: 0000 [#1]\nRIP: 0010:f+0x9\nCode: 53 {byte} <90>\n"

        def lockups(code, *offsets):
            report = "BUG: soft lockup - CPU#1\nRIP: 0010:f+0x{}\nCode: 53 {}\n"
            return "".join(report.format(offset, code) for offset in offsets)

        job = suite.GuestJob("qemu-6.12", ("test.py",), "test")
        for log, boots in (
            (oops("int3", "66"), 5),
            (oops("int3", "cc"), 1),
            (oops("trap", "66"), 1),
            (lockups("<eb> 29", 9, 9, 9), 5),
            (lockups("<0f> 1f 44", 9, 9, 9), 5),
            (lockups("<eb> 29", 9), 1),
            (lockups("<eb> 29", 9, 7, 9), 1),
            (lockups("<eb> 85", 9, 9, 9), 1),
            (lockups("<f3> 90", 9, 9, 9), 1),
        ):
            (self.folder / "log").write_text(log)
            with mock.patch.object(guest, "run", side_effect=run) as boot:
                results = job.run(self.folder, None)
            self.assertEqual((boot.call_count, results[-1].tally), (boots, Tally(0, 1)))

    def test_interrupted_cache_entry_is_not_used(self):
        def interrupted(path):
            (path / "half").touch()
            raise KeyboardInterrupt

        with (
            tempfile.TemporaryDirectory() as name,
            mock.patch.dict(os.environ, DCLAB_CACHE=name),
        ):
            self.assertRaises(KeyboardInterrupt, cache.entry, "x", interrupted)
            path = cache.entry("x", lambda path: (path / "whole").touch())
            self.assertEqual(cache.entry("x", interrupted), path)
            self.assertEqual([p.name for p in path.glob("[!.]*")], ["whole"])

    def test_missing_package_is_installed_on_debian_and_named_elsewhere(self):
        self.enterContext(mock.patch.dict(deps.NEEDS, odd="dpkg absent-from-here"))
        install = self.enterContext(mock.patch.object(deps, "_install"))
        system = self.enterContext(mock.patch("platform.freedesktop_os_release"))
        system.return_value = {"ID": "other"}
        self.assertRaisesRegex(LabError, ": absent-from-here$", deps.need, "odd")
        system.return_value = {"ID": "debian"}
        deps.need("odd")
        install.assert_called_once_with(["absent-from-here"])


class Guests(InFolder):
    def shell(self, script, **options):
        with tempfile.TemporaryFile() as output:
            status = guest.run(
                ["sh", "-c", script],
                guest.Options(**options),
                out=self.folder / "out",
                output=output,
            )
            output.seek(0)
            return status, output.read().decode()

    def test_only_status_output_and_one_folder_come_back(self):
        script = f"cd {shlex.quote(str(self.folder))} && touch lost out/kept"
        self.assertEqual(self.shell(f"{script} && echo hi && exit 7"), (7, "hi\n"))
        self.assertEqual({p.name for p in self.folder.rglob("*")}, {"out", "kept"})

    def test_output_by_name_adds_to_what_came_before(self):
        for name, number in ("stdout", 1), ("stderr", 2):
            script = f"exec >&{number}; echo one; echo two >/dev/{name}; echo three"
            self.assertEqual(self.shell(script), (0, "one\ntwo\nthree\n"))

    def test_process_left_running_neither_delays_the_end_nor_cuts_the_output(self):
        status, output = self.shell("sleep infinity & seq 50000", timeout_s=60)
        self.assertEqual((status, len(output.split())), (0, 50000))

    def test_tc_finds_its_own_files_beside_the_plugins(self):
        script = (
            "tc qdisc add dev lo root netem delay 1ms 1ms distribution normal && "
            "tc qdisc replace dev lo root dcmark limit 100p"
        )
        self.assertEqual(self.shell(script), (0, ""))

    def test_kernel_warning_fails(self):
        with self.assertRaisesRegex(LabError, "(?s)fault.*WARNING: staged"):
            self.shell("echo WARNING: staged >/dev/kmsg")

    def test_lockup_ends_the_guest_before_its_timeout(self):
        script = "for _ in 1 2 3 4; do echo BUG: soft lockup >/dev/kmsg; done"
        with self.assertRaisesRegex(LabError, "(?s)fault.*soft lockup"):
            self.shell(f"{script}; sleep infinity", timeout_s=0)

    def test_hang_fails(self):
        with self.assertRaisesRegex(LabError, "hung"):
            self.shell("sleep infinity", timeout_s=1)

    def test_missing_verdict_fails(self):
        with self.assertRaisesRegex(LabError, "without a verdict"):
            self.shell(f"{archive.busybox()} poweroff -f")

    def test_jobs_come_back_in_order(self):
        for seed in "0", "1":
            with mock.patch.dict(os.environ, DCLAB_SEED=seed):
                self.assertEqual(guest.map_jobs(abs, [-3, 1, -2]), [3, 1, 2])

    def test_seed_repeats_a_run_wherever_its_files_are(self):
        def run(seed, depth=0):
            self.folder = self.folder.joinpath(*["deeper"] * depth)
            script = (
                f"realpath -e {shlex.quote(str(self.folder))} >/dev/null && "
                f"{ROOT}/selftests/lossy_incast.py && "
                "python3 -c 'import os, time; print(os.urandom(8), time.monotonic())'"
            )
            with mock.patch.dict(os.environ, DCLAB_SEED=seed):
                status, output = self.shell(script)
            self.assertEqual(status, 0, output)
            return output

        first = run("1")
        self.assertEqual(run("1", depth=5), first)
        self.assertNotEqual(run("2"), first)

    def test_without_a_seed_runs_differ(self):
        with mock.patch.dict(os.environ, DCLAB_SEED="0"):
            self.assertNotEqual(*(self.shell("od -N8 /dev/urandom") for _ in range(2)))

    def test_bad_seed_is_refused(self):
        for text in "-1", "1 init=/bin/sh", "9" * 19:
            with mock.patch.dict(os.environ, DCLAB_SEED=text):
                self.assertRaisesRegex(LabError, "DCLAB_SEED", self.shell, "true")

    def test_interrupt_ends_the_guest(self):
        argv = [ROOT / "scripts/dclab", "run", "--out", self.folder, "--"]
        argv += ["sh", "-c", "echo up; sleep infinity"]
        with subprocess.Popen(
            argv,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as lab:
            self.assertEqual(lab.stdout.readline(), b"up\n")
            children = ["pgrep", "--parent", str(lab.pid)]
            machine = int(subprocess.check_output(children))
            lab.send_signal(signal.SIGINT)
        self.assertEqual(lab.returncode, 130)
        self.assertRaises(ProcessLookupError, os.kill, machine, 0)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_selftests_run_under_make_and_under_the_kernels_runner(self):
        test = "lossy_incast.py"
        tree = Path(self.enterContext(tempfile.TemporaryDirectory()))
        make = ["make", "-s", "-C", str(ROOT / "selftests")]
        install = [*make, "install", f"INSTALL_PATH={tree}", f"KSRC={kernels.source()}"]
        guest.prepare(guest.Options())
        for _ in range(2):
            subprocess.run(install, check=True)
        listed = (tree / "kselftest-list.txt").read_text().split()
        self.assertEqual(len(listed), len(list(ROOT.glob("selftests/*.py"))))
        status, output = self.shell(
            f"{shlex.join(make)} run_tests TEST_PROGS={test} && "
            "unset TC_LIB_DIR PYTHONPATH && PATH=/usr/sbin:/usr/bin && "
            f"{tree}/run_kselftest.sh -t dctcp-ext:{test} && "
            f"cd {tree}/dctcp-ext && rm q_dcmark.so && mkdir /run/none && "
            f"TC_LIB_DIR=/run/none ./{test}"
        )
        passes = re.findall(f"^ok 1 selftests: dctcp-ext: {test}$", output, re.M)
        self.assertEqual((status, len(passes)), (ktap.KSFT_SKIP, 2), output)
        self.assertEqual(output.count("# SKIP tc has no plugin"), 3, output)


class Manual(unittest.TestCase):
    def test_each_hazard_names_a_case_that_exists(self):
        files = (path for pattern in suite.KTAP_FILES for path in ROOT.glob(pattern))
        source = "".join(path.read_text() for path in files)
        page = (ROOT / "Documentation/safety.rst").read_text()
        names = re.findall(r"``(\w+__\w*)``", page)
        self.assertTrue(names)
        self.assertEqual([n for n in names if f"def test_{n}" not in source], [])
