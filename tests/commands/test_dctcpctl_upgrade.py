# SPDX-License-Identifier: GPL-2.0-only
# tier: full
"""Upgrading under traffic from earlier releases, which are built from git's history.

The cases are in upgrade/releases.py, and share one boot.
"""

import compileall
import io
import shutil
import sys
import unittest

from lab import ROOT, progress
from lab.checks import verdict
from lab.vm import build, cache, deps, guest, kernels

CASES = ROOT / "tests/commands/upgrade/releases.py"
# The first has no credit, no BPF program, and no version in its modules.
COMMITS = {"FIRST": "d0c6e8e", "SECOND": "c841d97"}
OPTIONS = guest.Options("qemu-6.1", load_modules=False)
BOOTS = 3


def lay_out(kernel, modules, prefix):
    """Make a /lib/modules under `prefix`, with the kernel's modules and these."""
    target = prefix / "lib/modules" / kernel.release
    (target / "updates").mkdir(parents=True)
    (target / "kernel").symlink_to(kernel.home / "modules/kernel")
    for listing in kernel.home.glob("modules/modules.[bo]*"):
        shutil.copy(listing, target)
    for module in modules:
        shutil.copy(module, target / "updates")
    progress.call([deps.program("depmod"), "-b", prefix, kernel.release])


def built(commit, kernel):
    def fill(path):
        deps.need("compiler", "bpf", "test")
        progress.call(["git", "archive", "-o", path / "tar", commit], cwd=ROOT)
        unused = ("Documentation", "lossless", "selftests", "tests")
        progress.call(["tar", "-xf", "tar"], cwd=path)
        for name in unused:
            shutil.rmtree(path / name, ignore_errors=True)
        build.kbuild(kernel, path)
        for folder in (path / "sch_dcmark/tc", path / "scripts/ctl/bpf"):
            if folder.exists():
                progress.call(["make", "-s", "-C", folder], env=kernels.make_env())
        compileall.compile_dir(path / "scripts/ctl", quiet=2)
        lay_out(kernel, list(path.glob("*/*.ko")), path)

    return cache.entry(f"release-{commit}-{kernel.home.name}", fill)


def environment():
    kernel = kernels.get(OPTIONS.guest)
    trees = {name: built(commit, kernel) for name, commit in COMMITS.items()}
    trees["NO_MODULES"] = cache.entry(
        f"release-none-{kernel.home.name}", lambda path: lay_out(kernel, [], path)
    )
    return {name: str(path) for name, path in trees.items()}


class Upgrade(unittest.TestCase):
    def test_from_earlier_releases(self):
        for boot in range(1, BOOTS + 1):
            output = io.BytesIO()
            try:
                status = guest.run([CASES], OPTIONS, env=environment(), output=output)
                break
            except guest.EmulatorError:
                if boot == BOOTS:
                    raise
        text = output.getvalue().decode()
        self.assertEqual(verdict.ktap(text, status).failed, 0, text)


if __name__ == "__main__":
    # To run some of the cases, and watch them.
    sys.exit(guest.run([CASES, *sys.argv[1:]], OPTIONS, env=environment()))
