# SPDX-License-Identifier: GPL-2.0-only
"""One incast and a bystander, under each answer: timers, credit, PFC and DCQCN.

The senders answer one host of another rack, across a trunk that is four times as
fast as a link.  The bystander is a long flow that shares only that trunk.
"""

import argparse
import dataclasses
import time
from collections.abc import Sequence

from dclib import topo
from dclib.fabric import Fabric, Host, Port
from dclib.scenarios import pauses
from dclib.stacks import STACKS as TCP_STACKS
from dclib.traffic import Traffic, towards
from lab import units
from lab.measure import experiments, fabrics, report, roce
from lab.measure.experiments import Row
from lab.vm import deps

RACK = 24
FABRIC = f"clos:leaves=2,spines=1,hosts={RACK}"
BLOCK = 1 << 20
TRUNK_TIMES = 4
LOSSY_TRUNK_BUFFER = 2 << 20  # so that only the last port overflows
WARMUP_US = 10_000

# What the hosts run, and whether the ports are lossless.
TCP = {
    "dctcp_tuned": ("dctcp_tuned", False),
    "dctcp_ext": ("dctcp_ext", False),
    "credit": ("credit", False),
    "cubic_pfc": ("cubic", True),
    "dctcp_ext_pfc": ("dctcp_ext", True),
}
COLUMNS = {
    "stack": "stack",
    "goodput_mbps": "incast, Mbit/s",
    "p99_ms": "p99, ms",
    "retransmitted_percent": "% retransmitted",
    "drops": "drops",
    "pauses": "pauses",
    "bystander_mbps": "bystander, Mbit/s",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--senders",
        type=units.count(1, 1000),
        default=200,
        metavar="N",
        help="that share a 1 MB block (default: 200)",
    )
    experiments.add_duration(parser, "--duration", "300ms", "of the incast")
    fabrics.add_port_arguments(parser, "32kb", "6p", lossless=False)
    experiments.add_own_stacks(parser, [*TCP, *roce.STACKS])


def _widen_trunk(fabric: Fabric) -> None:
    port = fabric.port
    buffer = port.buffer * TRUNK_TIMES
    trunk = dataclasses.replace(
        port,
        rate=port.rate * TRUNK_TIMES,
        buffer=buffer if port.lossless else max(buffer, LOSSY_TRUNK_BUFFER),
        threshold=port.threshold * TRUNK_TIMES * 3,
    )
    fabrics.set_trunks(fabric, trunk)


def _roles(fabric: Fabric) -> tuple[Host, Sequence[Host], tuple[Host, Host]]:
    """The receiver, the senders, and the bystander's two ends."""
    hosts = fabric.hosts
    return hosts[0], hosts[RACK + 1 :], (hosts[RACK], hosts[1])


def _over_tcp(fabric: Fabric, job: Row) -> Row:
    receiver, senders, bystander = _roles(fabric)
    with Traffic([bystander[0], *senders]) as traffic:
        flow = traffic.long(
            [bystander], warmup_us=WARMUP_US, duration_us=job["duration_us"]
        )
        incast = traffic.incast(
            towards(receiver, senders),
            senders=job["senders"],
            block=BLOCK,
            rounds=10**5,
            time_limit_us=job["duration_us"],
        )
        flow.start()
        time.sleep(WARMUP_US / 1e6)
        found, beside = incast.result(), flow.result()
    counters = [host.ns.snmp() for host in senders]
    again, sent = (
        sum(host[name] for host in counters)
        for name in ("TcpRetransSegs", "TcpExtTCPOrigDataSent")
    )
    return {
        "goodput_mbps": found["goodput_mbps"],
        "round_us": found["round_us"],
        "retransmitted_percent": 100 * again / sent,
        "bystander_mbps": beside["goodput_mbps"],
    }


def _over_roce(fabric: Fabric, job: Row) -> Row:
    receiver, senders, bystander = _roles(fabric)
    count, hosts = job["senders"], [receiver, *senders, *bystander]
    with roce.Roce(fabric, hosts, roce.STACKS[job["stack"]]) as rdma:
        flow = rdma.connect(*bystander)
        shares = [
            rdma.connect(senders[n % len(senders)], receiver, BLOCK // count)
            for n in range(count)
        ]
        rdma.stream([flow], WARMUP_US)
        before = flow.bytes
        times: list[float] = []
        while sum(times) < job["duration_us"]:
            times.append(rdma.round(shares, [flow]))
    return {
        "goodput_mbps": 8 * sum(share.bytes for share in shares) / sum(times),
        "round_us": times,
        "retransmitted_percent": None,
        "bystander_mbps": 8 * (flow.bytes - before) / sum(times),
    }


def measure(job: Row) -> Row:
    name, lossless = TCP.get(job["stack"], ("dctcp_ext", True))
    stack = TCP_STACKS[name]
    port = Port(**job["port"], queue=stack.queue, lossless=lossless)
    jitter = {"jitter_us": experiments.JITTER_US, "seed": job["seed"]}
    with Fabric(topo.parse(FABRIC), port, **jitter) as fabric:
        _widen_trunk(fabric)
        stack.apply(fabric)
        found = (_over_tcp if job["stack"] in TCP else _over_roce)(fabric, job)
        p99_ms = experiments.percentile_ms(found["round_us"], 99)
        return found | pauses.totals(fabric) | {"p99_ms": p99_ms}


def run(args: argparse.Namespace) -> None:
    if roce.STACKS.keys() & set(args.stacks):
        deps.need("roce")
    case = {"fabric": FABRIC, "senders": args.senders, "duration_us": args.duration}
    rows = experiments.compare(measure, args, [case])
    title = f"{args.senders}-to-1 incast beside a long flow"
    path = experiments.publish(args, title, rows, COLUMNS)
    shown = {
        "Mbit/s": {"incast": "goodput_mbps", "bystander": "bystander_mbps"},
        "ms": {"p99 of a round": "p99_ms"},
        "frames": {"drops": "drops", "pauses": "pauses"},
    }
    with report.figure(path, title, columns=len(shown)) as panels:
        for axes, (unit, keys) in zip(panels, shown.items(), strict=True):
            groups = {
                name: {row["stack"]: row[key] for row in rows}
                for name, key in keys.items()
            }
            experiments.plot_bars(axes, groups)
            axes.set(ylabel=unit)
