# SPDX-License-Identifier: GPL-2.0-only
"""What each job needs from the system, and installing what is missing."""

import os
import platform
import shutil
import subprocess
import sys
from functools import cache as once
from pathlib import Path

from lab import LabError, progress
from lab.vm import cache

NEEDS = {
    "archive": "debian-archive-keyring",
    "compiler": "gcc libc6-dev make",
    "bpf": "clang libbpf-dev",
    "kernel": "bc bison flex libelf-dev perl xz-utils",
    "guest": "ethtool iproute2 kmod nftables procps util-linux",
    "qemu": "cpio libelf1 qemu-system-x86",
    "cross": "gcc-aarch64-linux-gnu",
    "arm64": "libc6-dev-arm64-cross qemu-system-arm",
    "plot": "python3-matplotlib",
    "graph": "graphviz",
    "shell": "iperf3 iputils-ping tcpdump traceroute",
    "bgp": "bird2",
    "memcached": "memcached",
    "redis": "nutcracker redis-server",
    "nginx": "curl nginx",
    "pods": "containernetworking-plugins",
    "roce": "ibverbs-providers python3-pyverbs",
    "dissect": "python3-scapy tshark",
    "lint": "mypy perl shellcheck sparse",
    "test": "git linux-perf mandoc python3-docutils python3-prometheus-client",
    "full": "debhelper dh-dkms dpkg-dev fakeroot lintian rpm",
    "soak": "e2fsprogs mmdebstrap ovmf",
}


def _missing(packages: list[str]) -> list[str]:
    listing = subprocess.run(
        ["dpkg-query", "-W", "-f", "${Package} ${db:Status-Status}\n", *packages],
        capture_output=True,
        text=True,
        check=False,
    ).stdout.splitlines()
    return [name for name in packages if f"{name} installed" not in listing]


def _install(packages: list[str]) -> None:
    names = " ".join(packages)
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if sudo:
        # Ask for the password now, before the output is captured.
        ask = ["sudo", "-v"] if sys.stdin.isatty() else ["sudo", "-n", "true"]
        print(f"dclab: need to install {names}", file=sys.stderr)
        if not shutil.which("sudo") or subprocess.call(ask):
            raise LabError(f"as root, run: apt-get install {names}")
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    apt += ["-oDPkg::Lock::Timeout=300", "-oAcquire::Retries=3"]
    with progress.step(f"installing {names}"):
        try:
            progress.call([*apt, "update"])
        except LabError as error:
            # One dead third-party source must not stop the installation.
            print(f"dclab: {error}", file=sys.stderr)
        progress.call(
            [*apt, "install", "-y", "--no-install-recommends", "--no-remove", *packages]
        )


@once
def need(*needs: str) -> None:
    """See that the packages behind these keys of NEEDS are installed.

    Where they cannot be checked, because this is not Debian, name them.
    """
    packages = sorted({name for key in needs for name in NEEDS[key].split()})
    if not shutil.which("dpkg-query"):
        names = " ".join(packages)
        print(f"dclab: this needs what Debian calls: {names}", file=sys.stderr)
    elif _missing(packages):
        with cache.lock("packages"):
            if missing := _missing(packages):
                if platform.freedesktop_os_release()["ID"] != "debian":
                    raise LabError(f"please install: {' '.join(missing)}")
                _install(missing)


def ruff() -> Path:
    """Return ruff, which Debian 12 lacks: from PATH, or from conda-forge."""

    def fetch(path: Path) -> None:
        if not shutil.which("micromamba"):
            raise LabError(
                "ruff is not in PATH and Debian 12 has no package of it: install "
                "ruff, or micromamba so that it can be fetched from conda-forge"
            )
        with progress.step("fetching ruff"):
            progress.call(
                ["micromamba", "create", "-y", "-p", f"{path}/env"]
                + ["-c", "conda-forge", "ruff"]
            )

    return Path(shutil.which("ruff") or cache.entry("ruff", fetch) / "env/bin/ruff")


def program(name: str) -> str:
    """Return the path of a program, which may be in root's PATH only."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if not path:
        raise LabError(f"the program '{name}' is not installed")
    return path
