# SPDX-License-Identifier: GPL-2.0-only
# tier: full
"""make rpm, and the packages' life in a guest, which rpm_stages.py checks."""

import io
import re
import shutil
import tempfile
import unittest
from pathlib import Path

import release
from ctl import RELEASE
from lab import ROOT
from lab.checks import verdict
from lab.vm import archive, cache, deps, guest
from release import call


def paths(root):
    found = (path for path in root.rglob("*") if not path.is_dir())
    return {f"/{path.relative_to(root)}" for path in found}


class Rpm(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        deps.need("full")
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.packages = release.packages(cls.folder, "rpm")

    def query(self, *options):
        database = f"--dbpath={self.folder}/database"
        return call("rpm", database, "-qp", *options, *self.packages).splitlines()

    def test_they_hold_what_make_installs(self):
        root = self.folder / "root"
        options = f"DESTDIR={root}", "PREFIX=/usr", "TCDIR=/usr/lib64/tc"
        tree = self.packages[0].parents[1]
        for target in "install", "install-lossless":
            call("make", f"{target}-tools", f"{target}-dkms", *options, cwd=tree)
        listing = map(
            str.split, self.query("--qf", "[%{FILEMODES:perms} %{FILENAMES}\n]")
        )
        held = {name.removesuffix(".gz") for mode, name in listing if mode[0] != "d"}
        self.assertEqual(held, paths(root) | {"/usr/share/licenses/dctcp-ext/COPYING"})

    def test_they_have_the_release_as_their_version(self):
        self.assertEqual(self.query("--qf", "%{VERSION}\n"), [RELEASE] * 3)

    def test_they_need_no_newer_glibc_than_rhel_9_has(self):
        minors = re.findall(r"GLIBC_2\.(\d+)", "".join(self.query("--requires")))
        self.assertLessEqual(max(map(int, minors)), 34)

    def test_from_installing_to_erasing(self):
        # Unpacked, since installing DKMS would hook it to this machine's kernels.
        dkms = cache.entry("dkms", lambda path: archive.unpack(["dkms"], path))
        out, output = self.folder / "out", io.BytesIO()
        out.mkdir()
        for package in self.packages:
            shutil.copy(package, out)
        status = guest.run(
            [ROOT / "tests/packaging/rpm_stages.py"],
            guest.Options(load_modules=False),
            out=out,
            env={"DKMS_ROOT": str(dkms)},
            output=output,
        )
        text = output.getvalue().decode()
        self.assertEqual(verdict.ktap(text, status).failed, 0, text)
