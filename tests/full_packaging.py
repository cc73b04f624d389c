# SPDX-License-Identifier: GPL-2.0-only
"""make install, uninstall, dist and deb, each away from the checkout."""

import json
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import release
from release import call

from lab import build, cache, kernels

TOOLS = {
    "dctcp-ext-early.service",
    "dctcp-ext.conf",
    "dctcp-ext.service",
    "dctcp_ext.7",
    "dctcpctl",
    "dctcpctl.8",
    "q_dcmark.so",
    "tc-dcmark.8",
}
MODULES = {"fine_rto.ko", "sch_dcmark.ko", "tcp_dctcp_ext.ko"}


def files(folder):
    return [path for path in folder.rglob("*") if not path.is_dir()]


def names(folder):
    return {path.name.removesuffix(".gz") for path in files(folder)}


class Packaging(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.root = self.folder / "staged root"

    def expect_incast_is_cured(self, tree):
        built = cache.directory() / "modules" / cache.digest(str(tree))
        self.addCleanup(shutil.rmtree, built, ignore_errors=True)
        options = (
            "--threshold 9kb --senders 47 --stacks cubic,ours --seeds 1 --rounds 3"
        )
        subprocess.run(
            ["scripts/dclab", "incast", *options.split()], cwd=tree, check=True
        )
        report = json.loads((tree / "out/incast.json").read_text())
        stacks = report["incast"][0]["stacks"]
        self.assertGreater(stacks["ours"]["goodput_mbps"], 800)
        self.assertLess(stacks["cubic"]["goodput_mbps"], 200)

    def test_a_clone_runs_the_lab(self):
        self.expect_incast_is_cured(release.clone(self.folder))

    def test_a_tarball_runs_the_lab(self):
        self.expect_incast_is_cured(release.tarball(self.folder))

    def test_a_tarball_installs_and_uninstalls(self):
        tree, kernel = release.tarball(self.folder), kernels.get("qemu-6.1")
        options = (f"KDIR={kernel.headers}", f"DESTDIR={self.root}")
        call("make", "-j2", "install", *options, cwd=tree)
        self.assertLessEqual(TOOLS, names(self.root))
        self.assertEqual(names(self.root / "lib/modules" / kernel.release), MODULES)
        self.assertIn("enable", call(self.root / "usr/local/sbin/dctcpctl", "--help"))
        call("make", "uninstall", *options, cwd=tree)
        self.assertEqual(files(self.root), [])

    def test_an_old_kernel_gets_one_message_and_installs_nothing(self):
        headers = kernels.get("qemu-6.1").headers
        done = subprocess.run(
            ["make", "-s", "install", f"KDIR={headers}", f"DESTDIR={self.root}"]
            + ["VERSION=5", "PATCHLEVEL=10"],
            cwd=release.tarball(self.folder),
            capture_output=True,
            text=True,
        )
        self.assertNotEqual(done.returncode, 0)
        self.assertEqual(done.stderr.count("needs Linux 6.1 or later"), 1, done.stderr)
        self.assertFalse(self.root.exists())

    def test_the_packages_are_complete_and_clean(self):
        dkms, tools = release.packages(self.folder)
        for package in (dkms, tools):
            call("dpkg-deb", "--extract", package, self.root)
        self.assertLessEqual(TOOLS, names(self.root))
        self.assertIn("enable", call(self.root / "usr/sbin/dctcpctl", "--help"))
        (source,) = self.root.glob("usr/src/*")
        self.assertIn(f"_{source.name.removeprefix('dctcp-ext-')}_", dkms.name)
        # As DKMS does it.
        source = source.rename(self.folder / "build")
        build.kbuild(kernels.get("qemu-6.12"), source)
        self.assertLessEqual(MODULES, names(source))
        call("lintian", "--allow-root", "--fail-on=error,warning", dkms, tools)
