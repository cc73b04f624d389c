# SPDX-License-Identifier: GPL-2.0-only
"""The manual leaves the lab's options to --help, so each help must print."""

import argparse
import unittest

from lab import cli


def parsers(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for below in action.choices.values():
                yield from parsers(below)


class Help(unittest.TestCase):
    def test_each_command_and_experiment(self):
        for parser in parsers(cli._parser()):
            with self.subTest(parser.prog):
                self.assertIn("--help", parser.format_help())
