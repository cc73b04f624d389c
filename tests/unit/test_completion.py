# SPDX-License-Identifier: GPL-2.0-only
"""Bash completes all that dctcpctl's parser takes."""

import argparse
import os
import subprocess
import unittest

from ctl import ALGORITHMS, cli, config
from lab import ROOT

# Calls the function that the file has registered, as bash does.
COMPLETE = """
. packaging/bash-completion.sh
COMP_WORDS=(scripts/dctcpctl "$@")
COMP_CWORD=$#
read -r _ _ function _ < <(complete -p dctcpctl)
"$function" scripts/dctcpctl "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\n' "${COMPREPLY[@]}"
"""


def offered(*words):
    argv = ["bash", "-c", COMPLETE, "bash", *words]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, check=True)
    return set(done.stdout.split() + done.stderr.splitlines())


def options(parser):
    return {
        name
        for action in parser._actions
        if action.help != argparse.SUPPRESS
        for name in action.option_strings
    }


class Completion(unittest.TestCase):
    def test_every_command_and_option(self):
        top = cli.parser()
        (commands,) = (action.choices for action in top._actions if action.choices)
        self.assertEqual(offered(""), set(commands))
        self.assertEqual(offered("-"), options(top))
        for name, parser in commands.items():
            with self.subTest(name):
                self.assertEqual(offered(name, "-"), options(parser))

    def test_the_start_of_a_word(self):
        self.assertEqual(offered("ena"), {"enable"})
        self.assertEqual(offered("enable", "--credit", "--dry"), {"--dry-run"})

    def test_values(self):
        devices = set(os.listdir("/sys/class/net"))
        for words, expected in {
            ("enable", "--algorithm", ""): set(ALGORITHMS),
            ("enable", "--method", ""): set(config.METHODS),
            ("enable", "--method", "=", "b"): {"bpf"},
            ("enable", "--method", "="): set(config.METHODS),
            ("disable", "--dev", ""): devices,
            ("enable", "--prefix", ""): set(),
            ("apply", "-n", "dkms.c"): {"dkms.conf"},
            ("nonsense", ""): set(),
        }.items():
            with self.subTest(words):
                self.assertEqual(offered(*words), expected)
