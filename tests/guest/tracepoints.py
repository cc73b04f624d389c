#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu-slow
"""ftrace and perf both see a timeout, updates of alpha and mode, and credit."""

import re
import subprocess
import time
from pathlib import Path

from dclib.testing import ktap
from dclib.testing.credit import Rack, fetch
from rig import connection, listen, pair

TRACING = Path("/sys/kernel/tracing")
EVENTS = (
    "fine_rto:fine_rto_timeout",
    "fine_rto:fine_rto_mode",
    "dctcp_ext:dctcp_ext_alpha",
    "dctcp_ext:dctcp_ext_mode",
)


def lose_acks(far, client, server):
    far.batch("tc", ["qdisc add dev eth0 root pfifo limit 0"])
    client.sendall(bytes(5000))
    time.sleep(0.3)
    far.batch("tc", ["qdisc del dev eth0 root"])
    server.recv(5000)
    server.send(b"!")  # and with it the ACK
    client.recv(1)


def expect_all(trace, port):
    timeout = re.search(rf"fine_rto_timeout: .* sport={port} .*wait_us=(\d+)", trace)
    alpha = re.search(rf"dctcp_ext_alpha: .* sport={port} .*alpha=(\d+)", trace)
    ktap.true(timeout and alpha, f"an event is missing from:\n{trace}")
    ktap.ge(int(timeout[1]), 200, "wait_us")
    # The first window had no marks: 1024 less a sixteenth.
    ktap.eq(int(alpha[1]), 960, "alpha")
    for event in (
        rf"fine_rto_mode: .* sport={port} .*from=cold to=clear",
        rf"dctcp_ext_mode: .* sport={port} .*to=small cwnd=\d+",
    ):
        ktap.true(re.search(event, trace), f"{event} is missing from:\n{trace}")


def start_tracing(events):
    if not (TRACING / "events").exists():
        subprocess.run(["mount", "-t", "tracefs", "tracefs", TRACING], check=True)
    (TRACING / "trace").write_text("")
    (TRACING / "set_event").write_text("\n".join(events))


def test_credit__shows_each_state_of_a_flow_and_the_links_rate():
    with Rack(rate_mbit=1) as rack:
        connections = rack.connect(8)
        start_tracing(["rx_credit:*"])
        fetch(connections, 10_000)
        (TRACING / "set_event").write_text("")
        port = connections[-1][0].getsockname()[1]
    trace = (TRACING / "trace").read_text()
    states = re.findall(rf"rx_credit_flow: .* sport={port} .*state=(\w+)", trace)
    ktap.eq(set(states), {"held", "granted", "waiting", "idle"}, "states")
    rates = re.findall(r"rx_credit_link: .* rate_mbit=(\d+)", trace)
    ktap.eq(rates[:1], ["1"], "the first rate")


def test_tracepoints__reach_ftrace_and_perf():
    start_tracing(EVENTS)
    pipe = subprocess.PIPE
    # perf records for as long as its command runs: until we close the pipe.
    record = ["perf", "record", "-q", "-a", "--no-buildid", "--synth=no"]
    record += ["--no-bpf-event", "-o", "/run/perf.data", "-e", ",".join(EVENTS)]
    with (
        subprocess.Popen(
            [*record, "sh", "-c", "echo; cat"], stdin=pipe, stdout=pipe
        ) as perf,
        pair() as (near, far),
        listen(far) as listener,
    ):
        perf.stdout.readline()
        for ns in (near, far):
            ns.batch("ip", ["route change 10.0.0.0/24 dev eth0 congctl dctcp_ext"])
        with connection(near, listener) as (client, server):
            port = client.getsockname()[1]
            lose_acks(far, client, server)
    (TRACING / "set_event").write_text("")

    expect_all((TRACING / "trace").read_text(), port)
    script = ["perf", "script", "-i", "/run/perf.data", "-F", "event,trace"]
    expect_all(subprocess.check_output(script, text=True), port)


if __name__ == "__main__":
    ktap.main()
