#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only
"""What test_install.py runs inside the Debian guest, one stage a boot."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from dclib.testing import ktap

CONFIG = """\
default = yes
prefix = 10.0.0.0/8
[device eth0]
threshold = 20 packets
[sysctl]
net.dctcp_ext.shift_g = 5
"""


def sh(command, status=0):
    done = subprocess.run(
        command, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    ktap.eq(done.returncode, status, f"{command}\n{done.stdout}\nstatus")
    return done.stdout


def expect_off():
    ktap.eq(sh("sysctl -n net.ipv4.tcp_congestion_control"), "cubic\n")
    shown = sh("ip route; tc qdisc")
    ktap.true("congctl" not in shown and "dcmark" not in shown, shown)


def expect_working(min_us=777):
    ktap.note(os.uname().release)
    sh("systemctl is-active dctcp-ext")
    sh("systemctl is-active dctcp-ext-mend.timer && systemctl start dctcp-ext-mend")
    # The file has both a default and a prefix, so that a boot tries both.
    found = json.loads(sh("dctcpctl check --json", 1))["findings"]
    ktap.eq([finding["name"] for finding in found], ["host-wide"])
    ktap.eq(sh("dctcpctl apply"), "unchanged\n")
    ktap.eq(list(json.loads(sh("dctcpctl status --json"))["programs"]), ["/"])
    ktap.eq(sh("tc qdisc").count("threshold 20p"), 1, "qdiscs")
    # From sysctl.d, and from our file.
    shown = sh("sysctl -n net.fine_rto.min_us net.dctcp_ext.shift_g")
    ktap.eq(shown, f"{min_us}\n5\n")
    # A socket unit listens here, from before the network was up.
    with socket.create_connection(("127.0.0.1", 7000)) as sock:
        name = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16)
    ktap.eq(name.rstrip(b"\0"), b"dctcp_ext")


def test_install__builds_for_both_kernels_and_switches_nothing_on():
    sh("dpkg --install /root/*.deb")
    ktap.eq(sh("dpkg --audit"), "")
    ktap.eq(sh("dkms status").count(": installed"), 2, "kernels")
    sh("systemctl is-enabled dctcp-ext", 1)
    ktap.true("fine_rto" not in Path("/proc/modules").read_text(), "loaded")
    expect_off()


def test_install__refuses_an_old_kernel():
    # Headers in which nothing compiles, but that know how to read our Kbuild.
    headers = Path("/lib/modules/5.4.0/build")
    (headers / "include").mkdir(parents=True)
    (headers / "Makefile").write_text(
        "VERSION = 5\nPATCHLEVEL = 4\nCC = false\ninclude $(M)/Kbuild\n"
    )
    (source,) = Path("/usr/src").glob("dctcp-ext-[0-9]*")
    output = sh(f"dkms install -k 5.4.0 {source.name.replace('t-', 't/')}", 77)
    ktap.note(output)
    ktap.eq(output.count("5.10 or later, which this 5.4 lacks"), 1, "messages")
    ktap.eq(sh("find /lib/modules/5.4.0 -name '*.ko'; rm -r /lib/modules/5.4.0"), "")


def test_install__is_enabled_by_the_unit():
    Path("/etc/dctcp-ext.conf").write_text(CONFIG)
    Path("/etc/sysctl.d/local.conf").write_text("net.fine_rto.min_us = 777\n")
    sh("systemctl enable --now dctcp-ext")
    # This would find the old listener, had it not been switched.
    expect_working(min_us=200)  # Only a boot reads sysctl.d.


def test_reboot__comes_up_working():
    expect_working()


def test_untrusted__modules_are_refused_with_the_cure():
    expect_off()
    ktap.true("mokutil --import" in sh("dctcpctl apply", 2), "no cure")
    try:
        ktap.need_modules("tcp_dctcp_ext")
    except ktap.Skip as reason:
        ktap.true("not signed" in str(reason), f"selftests say: {reason}")
    else:
        raise ktap.Failure("the module loaded")


def test_trusted__modules_work_on_the_other_kernel():
    ktap.eq(Path("/sys/module/module/parameters/sig_enforce").read_text(), "Y\n")
    ktap.true("E" not in Path("/sys/module/fine_rto/taint").read_text(), "unsigned")
    expect_working()


def test_trusted__purge_leaves_nothing():
    sh("rm /etc/sysctl.d/local.conf; dpkg --purge dctcp-ext-dkms dctcp-ext-tools")
    expect_off()
    names = "-name '*dctcp[-_]ext*' -o -name 'fine_rto*' -o -name '*dcmark*'"
    names += " -o -name 'rx_credit*' -o -name 'tx_priority*'"
    left = sh(f"find /etc /usr /var/lib {names} -o -name 'dctcpctl*'")
    ktap.eq(left, "/etc/dctcp-ext.conf\n", "files other than the admin's own")


if __name__ == "__main__":
    if "stage" not in os.environ:
        sys.exit("This installs packages: only test_install.py's guest may run it.")
    ktap.main()
