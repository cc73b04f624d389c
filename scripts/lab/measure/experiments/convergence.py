# SPDX-License-Identifier: GPL-2.0-only
"""Five flows join one port one after another, and then leave in turn."""

import argparse
from statistics import fmean

from dclib.traffic import Traffic, jain, towards
from lab.measure import experiments, report
from lab.measure.experiments import Row

FLOWS = 5
SAMPLES_A_STEP = 20
PAPER = ("TCP: fair on average, but noisy", "DCTCP: Jain index 0.99")
COLUMNS = {
    "stack": "stack",
    "goodput_mbps": "Mbit/s",
    "jain": "Jain index, all five",
    "worst_jain": "in the worst step",
    "instant_jain": "sample by sample",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    experiments.add_duration(parser, "--step", "200ms", "between joins")
    experiments.add_common_arguments(parser)


def measure(job: Row) -> Row:
    step_us = job["step_us"]
    with experiments.network(job) as fabric, Traffic(fabric.hosts) as traffic:
        result = traffic.long(
            towards(fabric.hosts[0], fabric.hosts[1:]),
            stagger_us=step_us,
            duration_us=FLOWS * step_us,
            interval_us=round(step_us / SAMPLES_A_STEP),
        ).result()
    series = [flow["interval_mbps"] for flow in result["flows"]]

    def settled(step: int) -> list[list[float]]:
        """The running flows' samples, in the second half of a step."""
        end = (step + 1) * SAMPLES_A_STEP
        running = series[max(step - FLOWS + 1, 0) : step + 1]
        return [samples[end - SAMPLES_A_STEP // 2 : end] for samples in running]

    fairness = [jain(list(map(fmean, settled(i)))) for i in range(2 * FLOWS - 1)]
    return {
        "goodput_mbps": result["goodput_mbps"],
        "jain": fairness[FLOWS - 1],
        "worst_jain": min(fairness),
        "instant_jain": fmean(map(jain, zip(*settled(FLOWS - 1), strict=True))),
        "interval_mbps": series,
    }


def run(args: argparse.Namespace) -> None:
    case = {"fabric": f"star:hosts={FLOWS + 1}", "step_us": args.step}
    rows = experiments.compare(measure, args, [case])
    title = "Five flows join, then leave"
    path = experiments.publish(args, title, rows, COLUMNS, PAPER)
    sample_s = args.step / SAMPLES_A_STEP / 1e6
    with report.figure(path, f"{title} (paper: Jain 0.99)", len(rows)) as panels:
        for axes, row in zip(panels, rows, strict=True):
            for number, mbps in enumerate(row["interval_mbps"], 1):
                times = [(i + 1) * sample_s for i in range(len(mbps))]
                axes.plot(times, mbps, label=f"flow {number}", linewidth=1)
            name = f"{row['stack']}: Jain {row['jain']:.2f}"
            axes.set(title=name, xlabel="time (s)", ylabel="Mbit/s")
