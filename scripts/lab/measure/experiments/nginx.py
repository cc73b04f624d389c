# SPDX-License-Identifier: GPL-2.0-only
"""A download by curl beside polls of nginx, and bursts of uploads to nginx.

curl fetches 30 MB from 1 ms away, while its host polls 8 near servers for 1% of
the link.  Apart from that, 48 clients each PUT 64 KB to one server at the same
moment, on connections that they keep.  Every byte is checked.
"""

import argparse
import contextlib
import filecmp
import http.client
import random
import socket
import statistics
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from dclib.fabric import Host
from lab import LabError, units
from lab.measure.experiments import Row, programs
from lab.vm import deps

PORT = 80
FAR_RTT_US = 1000
PIECES, PIECE_BYTES = 300, 100_000  # of the download
LEAST_PERCENT = 90  # of stock's rate, that the download must keep
POLLED, POLL_BYTES = 8, 16_000
POLL_PERIOD_S = POLLED * POLL_BYTES * 8 / (0.01 * programs.LINK.rate)
POLLS_BEFORE = 10  # each download
UPLOADERS, UPLOADER_HOSTS, UPLOAD_BYTES = 48, 24, 64_000
UPLOAD_PAUSE_S = 0.02
CONFIGURATION = """
daemon off;
master_process off;
user root;
pid {home}/pid;
events {{ }}
http {{
    access_log off;
    keepalive_requests 1000000;
    keepalive_timeout 1h;
    client_body_buffer_size 128k;
    client_body_temp_path {home}/bodies;
    server {{
        listen {addr}:{port};
        root {root};
        dav_methods PUT;
    }}
}}
"""
COLUMNS = {
    "stack": "stack",
    "download_mbps": "download, Mbit/s",
    "percent_of_stock": "% of stock",
    "p50_ms": "uploads: p50, ms",
    "slowest_ms": "slowest, ms",
    "stalls": "stalls",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--downloads",
        type=units.count(1, 100),
        default=3,
        metavar="N",
        help="of which the median counts (default: 3)",
    )
    programs.add_arguments(parser, "uploads")


def _start(host: Host, root: Path) -> None:
    """Have nginx serve and store the files of `root`."""
    home = root / host.addr
    home.mkdir()
    text = CONFIGURATION.format(home=home, addr=host.addr, port=PORT, root=root)
    (home / "conf").write_text(text)
    programs.serve(host, (host.addr, PORT), "nginx", "-c", home / "conf")


def _request(method: str, name: str, body: bytes = b"") -> bytes:
    head = f"{method} /{name} HTTP/1.1\r\nHost: lab\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


def _exchange(
    socks: Sequence[socket.socket], requests: Iterable[bytes], answer: bytes
) -> None:
    """Send all the requests, and only then read and check the responses."""
    for sock, request in zip(socks, requests, strict=True):
        sock.sendall(request)
    for sock in socks:
        with http.client.HTTPResponse(sock) as response:
            response.begin()
            if response.status >= 300 or response.read() != answer:
                raise LabError(
                    f"nginx's answer is wrong, with status {response.status}"
                )


def _download_mbps(job: Row) -> list[float]:
    draw = random.Random(job["seed"])
    small = draw.randbytes(POLL_BYTES)
    with (
        programs.network(job, POLLED + 1) as (net, root),
        contextlib.ExitStack() as stack,
    ):
        *near, far = net.senders
        net.fabric.set_path(far, extra_rtt_us=FAR_RTT_US - programs.LINK.rtt_us)
        with (root / "large").open("wb") as large:
            large.writelines(draw.randbytes(PIECE_BYTES) for _ in range(PIECES))
        (root / "small").write_bytes(small)
        for host in net.senders:
            _start(host, root)
        socks = [
            stack.enter_context(programs.connect(net.receiver, (host.addr, PORT)))
            for host in near
        ]

        def poll() -> None:
            due = time.monotonic() + POLL_PERIOD_S
            _exchange(socks, [_request("GET", "small")] * POLLED, small)
            time.sleep(max(due - time.monotonic(), 0))

        def download() -> float:
            for _ in range(POLLS_BEFORE):
                poll()
            curl = net.receiver.ns.popen(
                *("curl", "--disable", "--silent", "--show-error", "--fail"),
                *("--noproxy", "*", "--max-time", programs.PATIENCE_S),
                *("--output", root / "copy", "--write-out", "%{speed_download}"),
                f"http://{far.addr}:{PORT}/large",
                stdout=subprocess.PIPE,
            )
            while curl.poll() is None:
                poll()
            bytes_a_second = curl.communicate()[0]
            if curl.returncode or not filecmp.cmp(root / "large", root / "copy", False):
                raise LabError("the download failed, or is damaged")
            (root / "copy").unlink()
            return float(bytes_a_second) * 8e-6

        rates = [download() for _ in range(job["downloads"])]
    return rates


def _uploads(job: Row) -> Row:
    draw = random.Random(job["seed"])
    files = {f"upload{n}": draw.randbytes(UPLOAD_BYTES) for n in range(UPLOADERS)}
    requests = [_request("PUT", name, body) for name, body in files.items()]
    with (
        programs.network(job, UPLOADER_HOSTS) as (net, root),
        contextlib.ExitStack() as stack,
    ):
        _start(net.receiver, root)
        socks = [
            stack.enter_context(programs.connect(host, (net.receiver.addr, PORT)))
            for host in net.senders * (UPLOADERS // UPLOADER_HOSTS)
        ]
        for sock in socks:  # so that no client waits to write while another does
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 * UPLOAD_BYTES)

        def check_and_pause() -> None:
            for name, body in files.items():
                if (root / name).read_bytes() != body:
                    raise LabError(f"nginx stored a damaged {name}")
                (root / name).unlink()
            time.sleep(UPLOAD_PAUSE_S)

        figures = programs.time_rounds(
            job, lambda: _exchange(socks, requests, b""), check_and_pause
        )
    return figures


def measure(job: Row) -> Row:
    rates = _download_mbps(job)
    download = {"download_mbps": statistics.median(rates), "downloads_mbps": rates}
    return download | _uploads(job)


def run(args: argparse.Namespace) -> None:
    deps.need("nginx")
    rows = programs.compare(measure, args, [{"downloads": args.downloads}])
    by_stack = {row["stack"]: row for row in rows}
    stock = by_stack.get(programs.STOCK)
    for row in rows:
        share = 100 * row["download_mbps"] / stock["download_mbps"] if stock else None
        row["percent_of_stock"] = share
    targets = {}
    if judged := by_stack.get(programs.JUDGED):
        targets["no round of uploads stalls after the second"] = not judged["stalls"]
        if stock:
            kept = judged["percent_of_stock"] >= LEAST_PERCENT
            targets[f"the download keeps {LEAST_PERCENT}% of stock's rate"] = kept
    title = "A far download beside polls, and bursts of uploads"
    programs.publish(args, title, rows, COLUMNS, targets)
