# SPDX-License-Identifier: GPL-2.0-only
"""The parts of dctcpctl(8).

enable, disable and apply only decide on a Config. plan.py compares that with
the running system, and works out the commands that close the gap.
"""

# Each algorithm, and the module that provides it.
ALGORITHMS = {
    "dctcp_ext": "tcp_dctcp_ext",
    "reno_fine": "fine_rto",
    "cubic_fine": "fine_rto",
}
FALLBACK = "dctcp_ext_reno"
MODULES = ("fine_rto", "tcp_dctcp_ext", "sch_dcmark")

DEFAULT_SYSCTL = "net.ipv4.tcp_congestion_control"
ALLOWED_SYSCTL = "net.ipv4.tcp_allowed_congestion_control"


class Error(Exception):
    """Something for the user to mend; the message says what."""
