# SPDX-License-Identifier: GPL-2.0-only
"""The command lines that boot a guest.  None gives it a network card."""

import fcntl
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lab import LabError, progress
from lab.vm import archive, cache, deps, kernels

BOOT_DRIVERS = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
# Unmerged, a slab cache that is destroyed reports the objects left in it.
STRICT = ("panic_on_warn=1", "oops=panic", "slab_nomerge")
# Work that is slow or unreliable on an emulated CPU, and is not ours to test.
# With programs at fixed addresses, QEMU need not translate them at every start.
EMULATED = ("mitigations=off", "cryptomgr.notests", "no_timer_check", "norandmaps")
# Sequence numbers depend on the date.  This one, in 2036, is after every file's.
SEEDED_DATE_NS = 2_100_000_000 * 10**9


@dataclass(frozen=True)
class Options:
    """What kind of guest to boot."""

    guest: str = "uml"
    hz: int | None = None
    memory_mb: int = 2048
    # UML only.  Idle time is then skipped, which a person cannot keep up with.
    virtual_time: bool = True
    # QEMU only: one CPU, on which a nanosecond is an instruction.
    count_instructions: bool = False
    # Give the command our standard input, and our terminal if that is one.
    interactive: bool = False
    load_modules: bool = True
    kernel_args: tuple[str, ...] = ()
    # Wall-clock time after which the guest counts as hung; 0 for no limit.
    timeout_s: float = 1800


def seed() -> int:
    """Return DCLAB_SEED, which makes a run in virtual time repeat; 0 for none."""
    text = os.environ.get("DCLAB_SEED") or "0"
    if not text.isdecimal() or len(text) > 18:
        raise LabError(f"DCLAB_SEED must be a number of up to 18 digits, not '{text}'")
    return int(text)


def _virtual_time() -> list[str]:
    repeats = [f"random.seed={seed()}", f"time-travel-start={SEEDED_DATE_NS}"]
    return ["time-travel=inf-cpu", *(repeats if seed() else [])]


@contextmanager
def least_used_cpu() -> Iterator[int]:
    """Reserve the CPU with the fewest guests on it, of any run of the lab."""
    for level in itertools.count():
        for cpu in sorted(os.sched_getaffinity(0)):
            with open(cache.directory() / f"locks/cpu{cpu}.{level}", "w") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield cpu
                return


def uml(
    kernel: kernels.Kernel, options: Options, session: Path, cpu: int, terminal: bool
) -> list[str]:
    """Boot User-Mode Linux, with its log on standard error.

    Each system call passes between two host processes, which is several times
    faster when they share a CPU.
    """
    memory = "/dev/shm"
    if shutil.disk_usage(memory).free < 2 * options.memory_mb << 20:
        memory = tempfile.gettempdir()
    return [
        *("env", f"TMPDIR={memory}", "taskset", "-c", str(cpu), str(kernel.image)),
        f"mem={options.memory_mb}M",
        *(_virtual_time() if options.virtual_time else []),
        *(["seccomp=auto"] if kernel.name == "sanitize" else []),
        f"uml_dir={cache.directory()}/locks",
        *("con=null", "con0=null,fd:2", "console=tty0"),
        *(["con1=fd:0,fd:1"] if terminal else []),
        *("root=/dev/root", "rootfstype=hostfs", "ro"),
        *STRICT,
        *options.kernel_args,
        *(f"init={archive.busybox()}", "--", "sh", f'"{session}/init"'),
    ]


def _initramfs(kernel: kernels.Kernel, modules: Path, session: Path) -> Path:
    root = session / "initramfs"
    for folder in ("drivers", "proc", "sys"):
        (root / folder).mkdir(parents=True)
    plan = progress.call(
        [deps.program("modprobe"), f"-d{modules.parents[2]}", "-S", kernel.release]
        + ["-C", os.devnull, "--show-depends", "-a", *BOOT_DRIVERS]
    )
    drivers = [line.split()[1] for line in plan.splitlines() if "insmod " in line]
    for index, driver in enumerate(dict.fromkeys(drivers)):
        shutil.copy(driver, root / f"drivers/{index:02}.ko")
    busybox = archive.busybox(kernel.arch)
    inside = root / busybox.relative_to("/")
    inside.parent.mkdir(parents=True)
    shutil.copy(busybox, inside)
    shutil.copy(session / "init", root)
    progress.call(["sh", "-c", "find . | cpio -o -H newc >../initrd"], cwd=root)
    return session / "initrd"


def qemu(
    kernel: kernels.Kernel,
    options: Options,
    session: Path,
    modules: Path,
    terminal: bool,
) -> list[str]:
    """Boot Debian's image, emulated, with its log in the session's folder."""

    def quoted(path: Path) -> str:
        return str(path).replace(",", ",,")

    # These guests run scripts that keep time, which a busy host would upset.
    keeps_time = kernel.name in (kernels.OLDEST, kernels.ARM64)
    if options.count_instructions or keeps_time:
        cpus = ["-accel", "tcg", "-icount", "shift=0,sleep=off", "-smp", "1"]
    else:
        cpus = ["-accel", "tcg,thread=multi", "-smp", "2"]
    # Waiting for a file is idle time too, which is skipped up to the next timer.
    # Without a tick, that may be seconds away.
    tick = ["nohz=off"] if keeps_time else []
    arguments = (*STRICT, *EMULATED, *tick, *options.kernel_args)
    share = "local,security_model=none,multidevs=remap"
    keyboard = ["-chardev", "stdio,id=tty,signal=off"]
    if kernel.name == kernels.ARM64:
        board = ["qemu-system-aarch64", "-machine", "virt", "-cpu", "neoverse-n1"]
        console = "ttyAMA0"
        keyboard += ["-device", "pci-serial,chardev=tty"]
    else:
        board, console = ["qemu-system-x86_64"], "ttyS0"
        keyboard += ["-serial", "chardev:tty"]
    return [
        *(*board, "-nodefaults", "-display", "none", "-no-reboot"),
        *(*cpus, "-m", str(options.memory_mb)),
        *("-chardev", f"file,id=log,append=on,path={quoted(session)}/log"),
        *("-serial", "chardev:log"),
        *(keyboard if terminal else []),
        *("-virtfs", f"{share},mount_tag=host,readonly=on,path=/"),
        *("-virtfs", f"{share},mount_tag=out,path={quoted(session.parent)}"),
        *("-kernel", str(kernel.image)),
        *("-initrd", str(_initramfs(kernel, modules, session))),
        "-append",
        f"console={console} loglevel=5 panic=-1 {' '.join(arguments)} "
        f"rdinit={archive.busybox(kernel.arch)} -- sh /init",
    ]
