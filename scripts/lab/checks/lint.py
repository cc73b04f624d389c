# SPDX-License-Identifier: GPL-2.0-only
"""The linters.  Each raises LabError with its findings."""

import os
from collections.abc import Callable
from pathlib import Path

from lab import ROOT, LabError, progress
from lab.checks import i386, layout
from lab.vm import build, cache, deps, kernels

GENERATED = ("*.mod.c", "include/probes/*.h")
C = (".c", ".h")
PYTHON_39 = ("scripts/ctl/", "scripts/dctcpctl", "selftests/")


def _files(*suffixes: str, interpreter: str = "") -> list[str]:
    """Return the source files with these suffixes, or run by `interpreter`."""
    found = []
    for folder, subfolders, names in os.walk(ROOT):
        here = Path(folder).relative_to(ROOT)
        subfolders[:] = [
            name
            for name in subfolders
            if (name == ".ci" or name[0] not in "._")
            and str(here / name) != "out"
            and here.name != "debian"
        ]
        for path in (here / name for name in names):
            if any(map(path.match, GENERATED)):
                continue
            if path.suffix in suffixes:
                found.append(str(path))
            elif interpreter and not path.suffix:
                first = (ROOT / path).read_bytes().partition(b"\n")[0]
                if first.startswith(b"#!") and first.endswith(interpreter.encode()):
                    found.append(str(path))
    return sorted(found)


def _silent(*argv: str | Path) -> None:
    """Run a tool that prints nothing when it is content."""
    if output := progress.call(argv, cwd=ROOT):
        raise LabError(output.rstrip())


def _checkpatch() -> None:
    # In the kernel's tree, where it finds the kernel's names and keeps its list.
    options = ("--strict", "--max-line-length=80", "--show-types", "--terse")
    files = (ROOT / name for name in _files(*C))
    progress.call(
        ["scripts/checkpatch.pl", "--no-summary", *options, "--file", *files],
        cwd=kernels.source(),
    )


def _warnings() -> None:
    for name in (kernels.OLDEST, *kernels.CURRENT):
        build.modules(kernels.get(name))


def _sparse() -> None:
    build.sparse(kernels.get("qemu-6.12"))


def _kernel_doc() -> None:
    _silent(kernels.source() / "scripts/kernel-doc", "-none", "-Wall", *_files(*C))


def _shellcheck() -> None:
    _silent("shellcheck", *_files(".sh", interpreter="sh"))


def _ruff() -> None:
    files = _files(".py", interpreter="python3")
    _silent(deps.ruff(), "check", "--no-cache", "--quiet", *files)
    _silent(deps.ruff(), "format", "--no-cache", "--quiet", "--diff", *files)


def _mypy() -> None:
    files = [
        name
        for name in _files(".py", interpreter="python3")
        if name.startswith(("scripts/", "selftests/dclib/"))
    ]
    state = cache.directory() / "mypy" / build.CHECKOUT
    mypy = ("mypy", f"--cache-dir={state}", "--no-error-summary")
    _silent(*mypy, *(name for name in files if not name.startswith(PYTHON_39)))
    old = (name for name in files if name.startswith(PYTHON_39))
    _silent(*mypy, "--python-version=3.9", *old)


def _layout() -> None:
    files = _files(*C, ".py", interpreter="python3")
    if found := list(layout.violations(ROOT, files)):
        raise LabError("\n".join(found))


def _spdx() -> None:
    files = _files(*C, ".mk", ".py", ".sh", interpreter="sh")
    files += _files(interpreter="python3")
    tag = "SPDX-License-Identifier: GPL-2.0-only"
    if bare := [name for name in files if tag not in (ROOT / name).read_text()[:200]]:
        raise LabError(f"no '{tag}' at the top of {', '.join(bare)}")


LINTERS: dict[str, Callable[[], None]] = {
    "checkpatch": _checkpatch,
    "warnings": _warnings,
    "sparse": _sparse,
    "32-bit": i386.check,
    "kernel-doc": _kernel_doc,
    "shellcheck": _shellcheck,
    "ruff": _ruff,
    "mypy": _mypy,
    "layout": _layout,
    "spdx": _spdx,
}
