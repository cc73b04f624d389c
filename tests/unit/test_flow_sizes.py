# SPDX-License-Identifier: GPL-2.0-only
"""Tables of flow sizes, as people write them."""

import random
import statistics
import tempfile
import unittest
from pathlib import Path

from lab import LabError
from lab.measure import flow_sizes


def read(text, encoding="utf-8"):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sizes")
        path.write_bytes(text.encode(encoding))
        return flow_sizes.read(path)


class Read(unittest.TestCase):
    def test_read__gives_one_table_for_every_form(self):
        expected = [(0, 0), (1536, 0.25), (1024000, 1)]
        for text in (
            "0 0\n1536 0.25\n1024000 1\n",
            "0 0\n1,536 0.25\n1,024,000 1",
            "0,0\r\n1536,.25\r\n1.024e6,1.0\r\n\r\n,\r\n",
            "0, 0\n1536, 25\n1024000, 100\n",
            "0 0%\n1.5 KB 25 %\n1000kb 100%  # the largest\n",
            "# sizes in KB\n0 0\n1.5 0.25\n1000 1\n",
            "Table 1\nMean: 0.4 MB\n\nSize (KB)  CDF\n0 0\n1.5 0.25\n1000 1\n",
            "size_kb;cdf\n0;0\n1,5;0,25\n1.000;1\n",
            'CDF,Size,note\n0,0,\n0.25,"1,536",mice\n1,"1,024,000",\n',
            '"Size\n(KB)",CDF,note\n0,0,"a; b"\n1.5,0.25,\n1000,1,"c|d"\n',
            "0\t0\n1536   0.25\n1024000\t1\n",
            "# Z\xfcrich\n0 0\n1536 0.25\n1024000 1\n",
            "size\tcdf\nKB\t\n0\t0\n1.5\t0.25\n1000\t1\n",
        ):
            for encoding in ("utf-8", "utf-8-sig", "latin-1"):
                with self.subTest(text, encoding=encoding):
                    self.assertEqual(read(text, encoding), expected)

    def test_read__names_the_line_and_the_cause(self):
        for text, message in {
            "": "no lines",
            "size,cdf\n": "no lines",
            "10 0.5\n20 0.9\n": ":2: the last share is 0.9",
            "10 0.5\n5 1\n": ":2: .* must not decrease",
            "10 0.6\n20 0.3\n30 0.1\n": ":2: .* must not decrease",
            "-1 0.5\n5 1\n": ":1: the size '-1'",
            "1 0.5\n2gb 1\n": ":2: the size '2gb'",
            "0 0\n0 1\n": "all the sizes are 0",
            "6 1 0.5\n9 1 1\n": ":1: expected a size and a cumulative share",
            "size,cdf\nNaN,0\n5,1\n": ":2: 'nan' is not a number",
            "#DIV/0!,0.5\n5,1\n": ":1: '#div/0!' is not a number",
            "1.000;50\n2.000;100\n": ":1: '1.000' is ambiguous",
            "PK\3\4\0\0": "save the table as CSV",
        }.items():
            with self.subTest(text), self.assertRaisesRegex(LabError, message):
                read(text)

    def test_read__names_utf_16(self):
        with self.assertRaisesRegex(LabError, "UTF-16.* in UTF-8"):
            read("0 0\n9 1\n", "utf-16")


class Sample(unittest.TestCase):
    def test_sample__has_the_published_mean(self):
        table = flow_sizes.WEB_SEARCH
        self.assertAlmostEqual(flow_sizes.mean(table) / 1e6, 1.71, places=2)
        sizes = flow_sizes.sample(table, 1000, random.Random(1))
        self.assertAlmostEqual(statistics.fmean(sizes) / 1e6, 1.71, delta=0.01)
        self.assertEqual(sum(size <= 80_000 for size in sizes), 530)

    def test_sample__gives_the_first_size_its_whole_share(self):
        sizes = flow_sizes.sample([(100, 0.5), (200, 1)], 10, random.Random(1))
        self.assertEqual(sizes[:5], [100] * 5)
