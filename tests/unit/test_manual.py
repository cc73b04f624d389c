# SPDX-License-Identifier: GPL-2.0-only
"""The manual is well formed, and documents all of dctcpctl and the tracepoints."""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import docutils.core

from ctl import check, cli, config, findings
from lab import ROOT

MANUAL = ROOT / "Documentation"
PAGE = (MANUAL / "man/dctcpctl.8").read_text().replace("\\-", "-")


class Manual(unittest.TestCase):
    def test_pages_parse_and_their_links_lead_somewhere(self):
        # Without highlighting, which would need Pygments.
        settings = {"halt_level": 2, "syntax_highlight": "none"}
        for page in MANUAL.glob("*.rst"):
            with self.subTest(page.name):
                tree = docutils.core.publish_doctree(
                    page.read_text(), str(page), settings_overrides=settings
                )
                for node in tree.findall(docutils.nodes.Element):
                    target = node.get("refuri") or node.get("uri") or ""
                    if "://" not in target:
                        self.assertTrue(
                            (MANUAL / target.split("#")[0]).exists(), target
                        )

    def test_the_readme_lists_every_page(self):
        contents = (ROOT / "README.md").read_text().split("\n## Manual\n")[1]
        listed = {ROOT / p for p in re.findall(r"\((Documentation/.*?)\)", contents)}
        self.assertEqual(listed, {*MANUAL.glob("*.rst"), *MANUAL.glob("man/*")})

    def test_man_pages_are_clean(self):
        pages = sorted(MANUAL.glob("man/*.[178]"))
        self.assertEqual(len(pages), 6)
        lint = ["mandoc", "-Tlint", "-Wwarning", *pages]
        done = subprocess.run(lint, capture_output=True, text=True)
        # The date is in the future for a machine whose clock is behind.
        problems = [line for line in done.stdout.splitlines() if "future" not in line]
        self.assertEqual(problems, [])

    def test_each_option_of_dctcpctl(self):
        commands = cli.parser()._subparsers._group_actions[0].choices
        for name, parser in commands.items():
            section = re.search(rf"^\.SS {name}\n(.*?)^\.S[SH]", PAGE, re.M | re.S)[1]
            options = set(re.findall(r"--[a-z-]+", parser.format_usage()))
            if name != "disable":  # It has no options of its own.
                self.assertLessEqual(options, set(re.findall(r"--[a-z-]+", section)))

    def test_each_option_of_dctraffic(self):
        source = (ROOT / "selftests/dctraffic/main.c").read_text()
        options = set(re.findall(r'^\t\{ "([a-z-]+)", [^,]+, UNIT_', source, re.M))
        page = (MANUAL / "man/dctraffic.1").read_text().replace("\\-", "-")
        self.assertIn("senders", options)
        self.assertLessEqual(options, set(re.findall(r"--([a-z-]+)", page)))

    def test_each_finding_of_check(self):
        source = "".join(path.read_text() for path in ROOT.glob("scripts/ctl/*.py"))
        found = {*re.findall(r'Finding\(\s*"([\w-]+)"', source), *check._LEFT_TO_DO}
        self.assertEqual(found, set(findings.NAMES))
        section = PAGE.split("\n.SS check\n")[1].split("\n.SH ")[0]
        self.assertEqual(set(re.findall(r"^\.TP\n\.B (\w\S+)$", section, re.M)), found)

    def test_the_example_configuration_is_valid(self):
        with tempfile.NamedTemporaryFile("w") as file:
            print(re.search(r"\.EX\n(.*?)\.EE", PAGE, re.S)[1], file=file, flush=True)
            self.assertEqual(
                list(config.read(Path(file.name), self.fail).devices), ["eth0", "eth1"]
            )

    def test_each_tracepoint_and_field(self):
        section = (MANUAL / "reference.rst").read_text().split("\nTracepoints\n")[1]
        source = "".join(path.read_text() for path in ROOT.glob("*/trace.h"))
        names = re.findall(r"TRACE_EVENT\((\w+)|__field\(.*, (\w+)\)", source)
        self.assertTrue(names)
        for event, field in names:
            self.assertIn(f"{event or field}``", section)
