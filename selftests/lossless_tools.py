#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
# guests: full
"""Other people's tools agree with the frames: tshark reads, and scapy writes."""

import importlib
import shutil
import subprocess
import tempfile
import time

from dclib.scenarios.pauses import LONGEST, pause_frame, pfc_frame
from dclib.testing import ktap
from dclib.testing.lossless import ROCE_PORT, bth, lone_port, switch, udp

QUANTA = 1000


def scapy(module):
    try:
        return importlib.import_module(f"scapy.{module}")
    except ImportError as error:
        raise ktap.Skip(f"needs scapy: {error}") from None


def tshark(frames, *fields):
    if not shutil.which("tshark"):
        raise ktap.Skip("needs tshark")
    with tempfile.NamedTemporaryFile() as file:
        scapy("utils").wrpcap(file.name, frames, linktype=1)
        argv = ["tshark", "-n", "-r", file.name, "-Tfields", "-e_ws.expert"]
        argv += [f"-e{field}" for field in fields]
        text = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    return [line.split() for line in text.splitlines()]


def requests(options, frame):
    """What a port sends to pause and resume its neighbour."""
    with switch(f"root pfc rate 2mbit xoff 2000 {options}") as (ingress, egress):
        egress.inject(frame(LONGEST))
        ingress.inject(udp(), 3)
        sent = ingress.frames()
        egress.inject(frame(0))
        return sent + ingress.frames()


def test_tshark__decodes_the_pause_frames():
    frames = requests("pause watchdog 0", pause_frame)
    frames += requests("lossless 3 watchdog 0", lambda time: pfc_frame({3: time}))
    fields = "opcode", "pause_time", "cbfc.enbv", "cbfc.pause_time.c3"
    ktap.eq(
        tshark(frames, *(f"macc.{field}" for field in fields)),
        [
            ["0x0001", "65535"],
            ["0x0001", "0"],
            ["0x0101", "0x0008", "65535"],
            ["0x0101", "0x0008", "0"],
        ],
    )


@ktap.variants(gigabit=10**9, ten=10**10)
@ktap.variants(
    pause=("pause", "MACControlPause", {"pause_time": QUANTA}),
    pfc=(
        "lossless 3",
        "MACControlClassBasedFlowControl",
        {"c3_enabled": 1, "c3_pause_time": QUANTA},
    ),
)
def test_scapy__pauses_the_port_for_its_quanta(rate, case):
    ktap.need_virtual_time()
    options, kind, fields = case
    header = scapy("layers.l2").Ether(dst="01:80:c2:00:00:01", src="02:00:00:00:00:02")
    body = getattr(scapy("contrib.mac_control"), kind)(**fields)
    pause, data, due_us = bytes(header / body), udp(), QUANTA * 512e6 / rate
    with lone_port(f"root pfc rate {rate}bit {options}") as port:
        start_ns = time.time_ns()
        port.inject(pause)
        port.put(data)
        (got,) = port.receive()
        counted_us = sum(port.counters()["paused_us"])
    ktap.between((got.time_ns - start_ns) / 1000, due_us, due_us + 5, "wait, us")
    ktap.eq(counted_us, int(due_us), "time counted")


def test_scapy__makes_the_same_cnp():
    roce = scapy("contrib.roce")
    with lone_port("root qcn_rp dcqcn rate 1gbit") as port:
        flow = {"ports": (0xC000, ROCE_PORT), "size": 100}
        port.put(udp(payload=bth(0x11, 77), **flow))
        port.inject(udp(payload=bth(4), hosts=(3, 2), ecn=3, to=port.mac(), **flow))
        _, sent = port.frames()
    theirs = scapy("layers.l2").Ether(sent)
    theirs["UDP"].remove_payload()
    ktap.eq(sent, bytes(theirs / roce.cnp(dqpn=77)), "CNP")


if __name__ == "__main__":
    ktap.main()
