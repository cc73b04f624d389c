# SPDX-License-Identifier: GPL-2.0-only
# tier: full
"""make install, uninstall, dist and deb, each away from the checkout."""

import json
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import release
from ctl import RELEASE
from lab.vm import build, cache, kernels
from release import call

TOOLS = {
    "90-dctcp-ext.rules",
    "CHANGELOG.md",
    "README.md",
    "alerts.yml",
    "dashboard.json",
    "dctcp-ext-early.service",
    "dctcp-ext.conf",
    "dctcp-ext.service",
    "dctcp_ext.7",
    "dctcpctl",
    "dctcpctl.8",
    "q_dcmark.so",
    "sockops",
    "tc-dcmark.8",
}
MODULES = {
    "fine_rto.ko",
    "rx_credit.ko",
    "sch_dcmark.ko",
    "tcp_dctcp_ext.ko",
    "tx_priority.ko",
}
LOSSLESS_TOOLS = {"q_pfc.so", "q_qcn_cp.so", "q_qcn_rp.so", "tc-pfc.8", "tc-qcn.8"}
LOSSLESS_MODULES = {"sch_pfc.ko", "sch_qcn.ko"}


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
            "--threshold 9kb --senders 47 --stacks cubic,dctcp_ext --seeds 1 --rounds 3"
        )
        subprocess.run(
            ["scripts/dclab", "incast", *options.split()], cwd=tree, check=True
        )
        report = json.loads((tree / "out/incast.json").read_text())
        stacks = report["incast"][0]["stacks"]
        self.assertGreater(stacks["dctcp_ext"]["goodput_mbps"], 800)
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
        call("make", "install-lossless", *options, cwd=tree)
        self.assertLessEqual(LOSSLESS_TOOLS | LOSSLESS_MODULES, names(self.root))
        call("make", "uninstall", *options, cwd=tree)
        self.assertEqual(files(self.root), [])

    def expect_dkms_builds(self, package, root, modules):
        (source,) = root.glob("usr/src/*")
        self.assertEqual(source.name.rpartition("-")[2], RELEASE)
        self.assertIn(f"_{RELEASE}_", package.name)
        source = source.rename(self.folder / f"build-{source.name}")
        build.kbuild(kernels.get("qemu-6.12"), source)
        self.assertEqual({path.name for path in source.rglob("*.ko")}, modules)
        for module in source.rglob("*.ko"):
            self.assertIn(f"\0version={RELEASE}\0".encode(), module.read_bytes())

    def test_the_packages_are_complete_and_clean(self):
        dkms, lossless, tools = packages = release.packages(self.folder)
        for package in (dkms, tools):
            call("dpkg-deb", "--extract", package, self.root)
        self.assertLessEqual(TOOLS, names(self.root))
        shown = call(self.root / "usr/sbin/dctcpctl", "--version")
        self.assertIn(f"dctcpctl {RELEASE}\n", shown)
        completion = self.root / "usr/share/bash-completion/completions/dctcpctl"
        self.assertIn("complete -F", completion.read_text())
        self.expect_dkms_builds(dkms, self.root, MODULES)
        apart = self.folder / "lossless"
        call("dpkg-deb", "--extract", lossless, apart)
        self.assertLessEqual(LOSSLESS_TOOLS, names(apart) - names(self.root))
        self.expect_dkms_builds(lossless, apart, LOSSLESS_MODULES)
        call("lintian", "--allow-root", "--fail-on=error,warning", *packages)
