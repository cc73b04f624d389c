# SPDX-License-Identifier: GPL-2.0-only
"""Unpack Debian packages without installing them, and without root.

apt runs on a state of our own in the cache, so the machine's package lists
are neither needed nor changed.  Only its choice of mirror is borrowed.
"""

import compileall
import re
import shutil
import tempfile
from functools import cache as once
from pathlib import Path

from lab import LabError, progress
from lab.vm import cache, deps

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
OLDEST = ("bullseye",)
STABLE = ("bookworm", "bookworm-security")
BACKPORTS = ("trixie-backports",)
ARM64_PACKAGES = """
    base-files bash busybox-static coreutils dash ethtool grep hostname iproute2
    kmod libc-bin mount nftables procps python3 sed util-linux
"""


def _mirror(suite: str) -> str | None:
    """Return the address from which this machine would get `suite`."""
    kind = "-security" if suite.endswith("-security") else ""
    release = rf"(?:bookworm|trixie|forky|(?:old)*stable){kind}"
    fields = "$(ORIGIN) $(RELEASE) $(COMPONENT) $(REPO_URI)"
    # Other vendors name their suites alike.  Until the first "apt-get update"
    # there is no origin by which to tell them apart.
    for origin, options in (("Debian", ""), (r"\S*", "--no-release-info")):
        targets = progress.call(
            ["apt-get", "indextargets", *options.split(), "--format", fields]
        )
        if found := re.search(rf"^{origin} {release} main (\S+)$", targets, re.M):
            return found[1]
    return None


@once
def _apt_options(suites: tuple[str, ...], arch: str) -> list[str]:
    """Refresh our package lists for `suites`; return how to use them."""
    if not shutil.which("apt-get") or not _mirror(suites[0]):
        raise LabError(
            "the guests' kernels come from Debian's archive, but apt has no "
            "Debian mirror here: run the lab on Debian or in a container of it"
        )
    deps.need("archive")
    state = cache.directory() / f"apt-{suites[0]}-{arch}"
    for folder in ("lists/partial", "cache/archives/partial", "empty"):
        (state / folder).mkdir(parents=True, exist_ok=True)
    (state / "status").touch()
    (state / "sources.list").write_text(
        "".join(
            f"deb [signed-by={KEYRING}] {mirror} {suite} main\n"
            for suite in suites
            if (mirror := _mirror(suite))
        )
    )
    options = [
        f"-oDir::Etc::SourceList={state}/sources.list",
        f"-oDir::Etc::SourceParts={state}/empty",
        f"-oDir::State::Lists={state}/lists",
        f"-oDir::State::Status={state}/status",
        f"-oDir::Cache={state}/cache",
        f"-oAPT::Architecture={arch}",
        f"-oAPT::Architectures={arch}",
        "-oAcquire::Languages=none",
        "-oAcquire::Retries=3",
    ]
    with cache.lock(state.name), progress.step(f"reading the index of {suites[0]}"):
        progress.call(["apt-get", *options, "--error-on=any", "update"])
    return options


def dependencies(
    package: str, prefix: str, suites: tuple[str, ...], arch: str
) -> list[str]:
    """Return those direct dependencies of `package` that start with `prefix`."""
    options = _apt_options(suites, arch)
    listing = progress.call(["apt-cache", *options, "depends", package])
    return re.findall(rf"Depends: ({re.escape(prefix)}\S*)", listing)


def unpack(
    packages: list[str],
    into: Path,
    suites: tuple[str, ...] = STABLE,
    arch: str = "amd64",
) -> None:
    """Download `packages` and unpack their files under `into`."""
    options = _apt_options(suites, arch)
    with (
        progress.step(f"fetching {packages[0]}"),
        tempfile.TemporaryDirectory(dir=into) as scratch,
    ):
        progress.call(["apt-get", *options, "download", *packages], cwd=Path(scratch))
        for deb in Path(scratch).glob("*.deb"):
            progress.call(["dpkg-deb", "--extract", deb, into])


def arm64_root() -> Path:
    """Return the programs that the arm64 guest has in place of this machine's."""

    def fetch(path: Path) -> None:
        plan = progress.call(
            ["apt-get", *_apt_options(STABLE, "arm64"), "install", "--simulate"]
            + ["--no-install-recommends", *ARM64_PACKAGES.split()]
        )
        unpack(re.findall(r"^Inst (\S+)", plan, re.M), path, STABLE, "arm64")
        # What the packages' own scripts would have done.
        (path / "var/run").rmdir()
        (path / "var/run").symlink_to("../run")
        compileall.compile_dir(path / "usr/lib/python3.11", quiet=2)

    return cache.entry(f"arm64-root-{cache.digest(ARM64_PACKAGES)}", fetch)


def busybox(arch: str = "amd64") -> Path:
    """Return a static busybox, which sets a guest up."""
    if arch == "arm64":
        return arm64_root() / "bin/busybox"
    root = cache.entry("busybox", lambda path: unpack(["busybox-static"], path))
    return root / "bin/busybox"


@once
def oldest_python() -> Path:
    """Return Debian 11's Python 3.9, which needs the libraries in ../lib."""
    packages = ["python3.9-minimal", "libpython3.9-minimal", "libpython3.9-stdlib"]

    def fetch(path: Path) -> None:
        unpack([*packages, "libffi7", "libmpdec3"], path, OLDEST)
        for library in path.glob("usr/lib/x86_64-linux-gnu/lib*.so.*"):
            library.rename(path / "usr/lib" / library.name)
        # A guest cannot keep what it compiles.
        progress.call(
            [path / "usr/bin/python3.9", "-m", "compileall", "-q", "."],
            cwd=path / "usr/lib/python3.9",
        )

    return cache.entry("python3.9", fetch) / "usr/bin/python3.9"
