#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: qemu-full
"""ftrace and perf both see a timeout and an update of alpha."""

import re
import subprocess
import time
from pathlib import Path

from rig import connection, listen, pair

from dclib import ktap

TRACING = Path("/sys/kernel/tracing")
EVENTS = ("fine_rto:fine_rto_timeout", "dctcp_ext:dctcp_ext_alpha")


def lose_acks(far, client, server):
    far.batch("tc", ["qdisc add dev eth0 root pfifo limit 0"])
    client.sendall(bytes(5000))
    time.sleep(0.3)
    far.batch("tc", ["qdisc del dev eth0 root"])
    server.recv(5000)


def expect_both(trace, port):
    timeout = re.search(rf"fine_rto_timeout: .* sport={port} .*wait_us=(\d+)", trace)
    alpha = re.search(rf"dctcp_ext_alpha: .* sport={port} .*alpha=(\d+)", trace)
    ktap.true(timeout and alpha, f"an event is missing from:\n{trace}")
    ktap.ge(int(timeout[1]), 50, "wait_us")
    # The first window had no marks: 1024 less a sixteenth.
    ktap.eq(int(alpha[1]), 960, "alpha")


def test_tracepoints__reach_ftrace_and_perf():
    if not (TRACING / "events").exists():
        subprocess.run(["mount", "-t", "tracefs", "tracefs", TRACING], check=True)
    (TRACING / "trace").write_text("")
    (TRACING / "set_event").write_text("\n".join(EVENTS))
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

    expect_both((TRACING / "trace").read_text(), port)
    script = ["perf", "script", "-i", "/run/perf.data", "-F", "event,trace"]
    expect_both(subprocess.check_output(script, text=True), port)


if __name__ == "__main__":
    ktap.main()
