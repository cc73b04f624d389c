# SPDX-License-Identifier: GPL-2.0-only
"""Compile the modules for a 32-bit machine, with the headers but no kernel.

There gcc turns "/" and "%" on 64 bits into calls to its own library, which the
kernel does not have.
"""

import re
from pathlib import Path

from lab import LabError, progress
from lab.vm import build, cache, deps, kernels

# When it optimises for size, gcc calls the library for constant divisors too.
OPTIONS = """
    CC_OPTIMIZE_FOR_SIZE MODULES NET INET IPV6 NET_SCHED NET_NS PROC_FS
    HIGH_RES_TIMERS BPF_SYSCALL CRC32 NETFILTER
"""
LIBGCC = re.compile(r"(\w+\.ko): +U (__u?(?:div|mod|divmod)di[34])$", re.MULTILINE)


class Headers(kernels.Kernel):
    """A configured tree, with no symbols for modpost to check against."""

    @property
    def make(self) -> list[str]:
        return [*super().make, "ARCH=i386", "KBUILD_MODPOST_WARN=1"]


def _headers() -> Headers:
    source = kernels.source()

    def prepare(path: Path) -> None:
        deps.need("compiler", "kernel")
        wanted = path / "wanted.config"
        wanted.write_text("".join(f"CONFIG_{name}=y\n" for name in OPTIONS.split()))
        make = ["make", f"-j{kernels.JOBS}", f"-C{source}", f"O={path}", "ARCH=i386"]
        with progress.step("preparing 32-bit headers, once"):
            for goal in (
                [f"KCONFIG_ALLCONFIG={wanted}", "allnoconfig"],
                ["modules_prepare"],
            ):
                progress.call([*make, *goal], env=kernels.make_env())

    home = cache.entry(f"i386-{cache.digest(OPTIONS, source.name)}", prepare)
    return Headers("i386", "i386", home, home, home)


def check() -> None:
    headers = _headers()
    with build.mirrored(headers) as tree:
        make = [*headers.make, "-s", f"M={tree}", "W=1", "KCFLAGS=-Werror", "modules"]
        progress.call(make, env=kernels.make_env())
        modules = [path.relative_to(tree) for path in tree.glob("*/*.ko")]
        symbols = progress.call(["nm", "-Au", *modules], cwd=tree)
    if found := LIBGCC.findall(symbols):
        calls = ", ".join(f"{module} calls {name}" for module, name in found)
        raise LabError(f"on 32 bits, {calls}: divide with div_u64() and its kin")
