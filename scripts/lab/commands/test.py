# SPDX-License-Identifier: GPL-2.0-only
"""Run the linters and the tests, one job a core.

A job is named GUEST:FILE, FILE or lint:LINTER.  A skipped case counts as
failed.  Each job's output is kept under out/test.  Virtual time runs from
DCLAB_SEED, by default 1, so that a result there repeats.
"""

import argparse
import os
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

from lab import LabError, progress
from lab.checks import suite, verdict
from lab.measure import report
from lab.vm import deps, guest, machine

NEEDS = (
    "archive",
    "compiler",
    "kernel",
    "guest",
    "qemu",
    "plot",
    "graph",
    "shell",
    "bgp",
    "pods",
    "roce",
    "dissect",
    "lint",
    "test",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help="only jobs whose name holds one")
    add(
        "--tier", action="append", choices=suite.TIERS, help="default: test; repeatable"
    )
    add("--list", action="store_true", help="name the jobs and run nothing")
    report.add_out_argument(parser, "where the logs go, under test/")


def _prepare(jobs: list[suite.Job]) -> None:
    """Build first, so that each build has all the cores and no timeout."""
    for name in {job.guest: 1 for job in jobs if isinstance(job, suite.GuestJob)}:
        guest.prepare(guest.Options(name))


def _report(result: suite.Result) -> None:
    word = "FAIL" if result.tally.failed else "ok"
    counts = f"{result.tally.passed}/{result.tally.passed + result.tally.failed}"
    print(f"{word:<5} {result.name:<52} {counts:>7} {result.seconds:4.0f} s")
    if result.tally.failed:
        for line in result.output.splitlines():
            print(f"      | {line}")
    print(end="", flush=True)


def run(args: argparse.Namespace) -> int:
    tiers = args.tier or ["test"]
    jobs = suite.find(tiers, args.words)
    if not jobs:
        raise LabError(f"no job of the tier {', '.join(tiers)} matches; see --list")
    if args.list:
        for job in jobs:
            if isinstance(job, suite.GuestJob):
                print(*(f"{job.guest}:{name}" for name in job.files), sep="\n")
            else:
                print(job.name)
        return 0

    os.environ.setdefault("DCLAB_SEED", "1")
    print(f"DCLAB_SEED={machine.seed()}", flush=True)
    deps.need(*NEEDS, *tiers)
    _prepare(jobs)
    logs = args.out.resolve() / "test"
    logs.mkdir(parents=True, exist_ok=True)
    stop = threading.Event()
    total = verdict.Tally()
    failures = []
    pool = ThreadPoolExecutor(guest.parallelism())
    try:
        futures = [pool.submit(job.run, logs, stop) for job in jobs]
        with progress.step("testing") as step:
            for count, future in enumerate(as_completed(futures), 1):
                step.detail = f"{count} of {len(jobs)} jobs done"
                for result in future.result():
                    _report(result)
                    total += result.tally
                    if result.tally.failed:
                        failures.append(result)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    # Said again, because a CI service may keep only the end of a long log.
    for result in failures:
        print(f"{result.name}:", *verdict.causes(result.output), sep="\n      | ")
    if failures:
        print("Failures in:", *dict.fromkeys(result.name for result in failures))
    print(total)
    return 1 if total.failed else 0
