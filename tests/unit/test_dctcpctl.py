# SPDX-License-Identifier: GPL-2.0-only
"""What dctcpctl reads: its configuration file, and the output of ip and ss."""

import os
import tempfile
import unittest
from pathlib import Path

from ctl import Error, config, units
from ctl.routes import Route

TIDY = """\
version = 1
[tcp]
algorithm = cubic_fine
default = yes
prefix = 10.0.0.0/8, fd00::/8
[device eth0 Uplink]
threshold = 30720b
limit = 1000p
rate = 2500mbit
[sysctl]
net.fine_rto.min_us = 1500
net.fine_rto.backoff = classic
"""
TYPED = """
  # Zürich, rack 7
Algorithm: "Cubic-Fine"   ; no ECN here
DEFAULT=On
prefix\t=\t10.0.0.0/255.0.0.0
Prefix = 'FD00::/8',

[ Device eth0, Uplink ]  # both
    Threshold = 30\N{NO-BREAK SPACE}KiB
    limit = 1000 Packets
    rate = 2.5 Gbit/s
[SYSCTL]
net/fine_rto/MIN_US = 1.5 ms
net.fine_rto.backoff = Classic"""
OPTIONS = {"threshold": "30720b", "limit": "1000p", "rate": "2500000000bit"}
MEANT = config.Config(
    "cubic_fine",
    True,
    ["10.0.0.0/8", "fd00::/8"],
    {"eth0": OPTIONS, "Uplink": OPTIONS},
    {"net.fine_rto.min_us": "1500", "net.fine_rto.backoff": "classic"},
)


def no_warning(text):
    raise AssertionError(text)


def read(data, warn=no_warning):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        return config.read(Path(file.name), warn)


class File(unittest.TestCase):
    def test_every_spelling_means_the_same(self):
        for text in (TIDY, TYPED):
            for newline in ("\n", "\r\n", "\r"):
                for encoding in ("utf-8", "utf-8-sig"):
                    with self.subTest(newline=newline, encoding=encoding):
                        data = text.replace("\n", newline).encode(encoding)
                        self.assertEqual(read(data), MEANT)

    def test_bytes_that_are_not_utf_8_are_kept(self):
        self.assertEqual(read(f"# Zürich\n{TIDY}".encode("latin-1")), MEANT)
        (name,) = read(b"prefix = 10.0.0.0/8\ncgroup = /caf\xe9").cgroups
        self.assertEqual(os.fsencode(name), b"/caf\xe9")

    def test_utf_16_is_named(self):
        for encoding in ("utf-16", "utf-16-le", "utf-16-be"):
            with self.assertRaisesRegex(Error, "is UTF-16.* save it as UTF-8"):
                read(TIDY.encode(encoding))

    def test_the_longest_lines_are_refused(self):
        """A pattern that took quadratic time would need hours for one of these."""
        for start in (
            "a",
            "[",
            "[a",
            "prefix = x",
            "[device a]\npool = 1",
            "[sysctl]\n",
        ):
            for run in (" ", "1", "a", "a.", "'", "a;"):
                with self.subTest(start, run=run), self.assertRaises(Error):
                    read(f"{start}{run * (10**6 // len(run))}!".encode())

    def test_an_error_names_the_line_and_the_cause(self):
        for text, cause in {
            "version = 2": "reads version 1",
            "algoritm = dctcp_ext": "did you mean algorithm",
            "algorithm = bbr": "choose from dctcp_ext",
            "default = maybe": "neither yes nor no",
            "default =": "no value",
            "default = yes\ndefault = no": "already set on line 2",
            "prefix = 10.0.0.1/24": "did you mean 10.0.0.0/24",
            "prefix = 10.0.0.0/33": "not a prefix",
            "prefix = ,": "not a prefix",
            "prefix = fe80::/10": "link-local",
            "prefix = 10.0.0.0/8,\n  10.1.0.0/33": "not a prefix",
            "default = yes\n  please": "only prefix, exclude, cgroup go on",
            "credit_rate = 10 kbit": "below 1 Mbit/s",
            "credit rate = 25000": "not a rate",
            "method = rotues": "did you mean routes",
            'cgroup = "/a b': "quote is not closed",
            "cgroup = /a\n  algoritm: x": "did you mean algorithm",
            "cgroup = /a\n  net.fine_rto.min_us: 5": "unknown [tcp] setting",
            "just words": "expected 'name = value'",
            "[devise eth0]": "did you mean device",
            "[device]": "[device NAME]",
            "[device a]\nprefix = 10.0.0.0/8": "unknown [device] setting",
            "[device a]\nthreshold = 20": "20p is packets",
            "[device a]\nthreshold = 1,5 KB": "not a size",
            "[device a]\nlimit = 300.000": "needs a unit",
            "[device a]\nrtt = 99999999999999 s": "too large",
            "[device a]\nlimit = -1": "not a size",
            "[device a]\nrate = 10 Gbps": "bits or bytes",
            "[device a]\nrate = 1000": "not a rate",
            "[device a]\nrtt = 100": "not a time",
            "[sysctl]\nkernel.panic = 1": "not a sysctl under net.",
            "[sysctl]\nnet.ipv4.tcp_congestion_control = x": "'default'",
        }.items():
            with self.subTest(text), self.assertRaises(Error) as caught:
                read(f"# first\r\n{text}".encode())
            self.assertIn(f"line {2 + text.count(chr(10))}: ", str(caught.exception))
            self.assertIn(cause, str(caught.exception))

    def test_a_list_may_go_on_over_lines(self):
        for text in (
            "prefix = 10.0.0.0/8,\n    fd00::/8,\n\t192.168.0.0/16",
            "prefix =\n  10.0.0.0/8  # one\n\n  # two\n  FD00::/8\n  192.168.0.0/16",
            "prefix = 10.0.0.0/8 \\\nfd00::/8, \\\n::ffff:192.168.0.0/112",
            "prefix = 10.0.0.0/8;fd00::/8\n  prefix: 192.168.0.0/16 ; the lab",
        ):
            with self.subTest(text):
                found = read(f"{text}\n  default = no".encode()).prefixes
                self.assertEqual(found, ["10.0.0.0/8", "fd00::/8", "192.168.0.0/16"])

    def test_what_is_likely_a_slip_keeps_its_meaning_and_is_named(self):
        for text, (meaning, cause) in {
            "10.0.0.0": ("10.0.0.0/32", "the one address 10.0.0.0/32"),
            "fd00::": ("fd00::/128", "the one address"),
            "10.0.0.0/8 ; fd00::/8 # v6": ("10.0.0.0/8", "fd00::/8 is left out"),
        }.items():
            with self.subTest(text):
                said = []
                found = read(f"\nprefix = {text}".encode(), said.append)
                self.assertEqual((found.prefixes, len(said)), ([meaning], 1))
                self.assertRegex(said[0], f"line 2: .*{cause}")

    def test_doubts_about_the_whole(self):
        for text, cause in {
            "prefix = 0.0.0.0/0": "public Internet",
            "prefix = 128.0.0.0/1": "public Internet",
            "prefix = ::/0": "public Internet",
            "prefix = 2000::/3": "public Internet",
            "prefix = 10.0.0.0/8\nexclude = 11.0.0.0/8 ": "within no prefix",
            "prefix = 10.0.0.0/8 10.1.2.3 fc00::/7 2001:db8::/32": "^$",
        }.items():
            with self.subTest(text):
                self.assertRegex("".join(read(text.encode()).doubts()), cause)

    def test_a_cgroup_takes_all_the_prefixes(self):
        found = read(b"cgroup = a.slice/B/\n  /sys/fs/cgroup/c\nprefix = 10.0.0.0/8")
        self.assertEqual(found.prefixes, [])
        self.assertEqual(
            found.cgroups, {n: ["10.0.0.0/8"] for n in ("/a.slice/B", "/c")}
        )

    def test_the_name_of_a_cgroup_may_be_odd(self):
        for text, names in {
            '"/a b"': ["/a b"],
            "'/a b', \"/c ;d #e\" /f/'g h' # it's": ["/a b", "/c ;d #e", "/f/g h"],
            '"/a, /b"': ["/a", "/b"],
            "/a\\x2db.slice": ["/a\\x2db.slice"],
            "/a,\n  /kubepods.slice/a:b": ["/a", "/kubepods.slice/a:b"],
            "\n  a.slice:cri:1\n  /b=c\n  '/d: e'": ["/a.slice:cri:1", "/b=c", "/d: e"],
        }.items():
            with self.subTest(text):
                found = read(f"cgroup = {text}\n  prefix:10.0.0.0/8".encode())
                self.assertEqual(list(found.cgroups), names)

    def test_a_file_that_cannot_be_meant(self):
        many = " ".join(f"10.0.{n >> 8}.{n & 255}/32" for n in range(10001))
        for text, cause in {
            "credit = yes\n[sysctl]\nnet.rx_credit.enabled = 0": "both set",
            "cgroup = /a": "needs a 'prefix'",
            "default = yes\nexclude = 10.0.0.0/8": "no 'prefix'",
            "#" * (2 << 20): "larger than 1 MB",
            f"prefix = {many}": "more than 10000",
        }.items():
            with self.subTest(cause), self.assertRaisesRegex(Error, cause):
                read(text.encode()).validate()

    def test_an_empty_prefix_does_not_mean_everything(self):
        with self.assertRaisesRegex(Error, "not a prefix"):
            config.prefixes("", no_warning)

    def test_values_as_in_tc_dcmark(self):
        self.assertEqual(
            read(b"[device a]\nrate = 0\nrtt = 0\npool_alpha = 1/8").devices["a"],
            {"rate": "0bit", "rtt": "0us", "pool_alpha": "0.125"},
        )

    def test_a_device_in_a_sysctl_keeps_its_name(self):
        for key in ("NET.ipv4.conf.br-Lan/7.tag", "net/ipv4/conf/br-Lan.7/Tag"):
            self.assertEqual(config.sysctl(key, "1")[0], "net.ipv4.conf.br-Lan/7.tag")

    def test_both_micro_signs(self):
        for sign in "\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}u":
            self.assertEqual(units.time(f"250 {sign}s"), 250)


class Output(unittest.TestCase):
    def test_status_flags_are_dropped_but_not_a_device_of_that_name(self):
        line = "unicast default via 10.0.0.2 dev trap linkdown rt_offload mtu 1400 "
        self.assertEqual(
            " ".join(Route.parse(4, line).command("change")),
            "ip route change 0.0.0.0/0 via 10.0.0.2 dev trap mtu 1400",
        )
