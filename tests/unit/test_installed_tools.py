# SPDX-License-Identifier: GPL-2.0-only
"""All that the installed tools and pages refer to is installed with them."""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from ctl import RELEASE
from lab import ROOT
from lab.vm import build


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        build.tools()
        make = ["make", "-s", f"DESTDIR={cls.root}", "PREFIX=/opt"]
        make += ["install-tools", "install-dkms", "install-lossless-dkms"]
        subprocess.run(make, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
        cls.docs = cls.root / "opt/share/doc/dctcp-ext"

    def test_what_the_man_pages_cite(self):
        pages = self.root.glob("opt/share/man/*/*")
        text = "".join(page.read_text() for page in pages).replace("\\-", "-")
        cited = set(re.findall(r"[\w-]+\.rst", text))
        self.assertLessEqual({"coexistence.rst", "reference.rst"}, cited)
        self.assertLessEqual(cited, {page.name for page in self.docs.iterdir()})
        folders = set(re.findall(r"/\S*/doc/[\w-]+", text))
        self.assertEqual(folders, {"/opt/share/doc/dctcp-ext"})

    def test_what_the_manual_links_to(self):
        text = "".join(page.read_text() for page in self.docs.glob("*.rst"))
        for target in re.findall(r"<([\w-]+\.rst)|image:: (\S+)", text):
            self.assertTrue((self.docs / "".join(target)).exists(), target)

    def test_what_the_udev_rule_runs(self):
        (rules,) = self.root.glob("opt/lib/udev/rules.d/*")
        programs = set(re.findall(r"exec /(\S+)", rules.read_text()))
        self.assertEqual(programs, {"opt/sbin/dctcpctl"})
        shown = subprocess.check_output([self.root / min(programs), "--version"])
        self.assertIn(f"dctcpctl {RELEASE}\n", shown.decode())

    def test_the_loader_and_the_units(self):
        self.assertTrue((self.root / "opt/share/dctcp-ext/ctl/bpf/sockops").exists())
        units = {u.name: u.read_text() for u in self.root.glob("opt/lib/systemd/*/*")}
        named = re.findall(
            r"dctcp-ext[\w-]*\.(?:service|timer)", " ".join(units.values())
        )
        started = {name.replace(".timer", ".service") for name in units}
        self.assertLessEqual({*named, *started}, units.keys())

    def test_the_release_is_the_same_everywhere(self):
        self.assertRegex(RELEASE, r"^\d+\.\d+\.\d+$")
        self.assertIn(f"({RELEASE})", (ROOT / "debian/changelog").read_text()[:40])
        for package in ("dctcp-ext", "dctcp-ext-lossless"):
            conf = self.root / f"usr/src/{package}-{RELEASE}/dkms.conf"
            read = ["bash", "-c", '. "$0"; echo "$PACKAGE_VERSION"', conf]
            self.assertEqual(subprocess.check_output(read, text=True), f"{RELEASE}\n")

    def test_the_changelog_the_dashboard_and_the_completion(self):
        for name in (
            "doc/dctcp-ext/CHANGELOG.md",
            "dctcp-ext/dashboard.json",
            "bash-completion/completions/dctcpctl",
        ):
            self.assertTrue((self.root / "opt/share" / name).is_file(), name)
