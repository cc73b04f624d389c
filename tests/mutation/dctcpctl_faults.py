# SPDX-License-Identifier: GPL-2.0-only
"""Deliberate faults in dctcpctl."""

from fault import Fault

CHANGE = "scripts/ctl/change.py"
OUTCOME_PY = "scripts/ctl/outcome.py"
NODE = "../tests/guest/dctcpctl_node.py"
OUTCOME = "../tests/guest/dctcpctl_outcome.py"
RECOVERY = "../tests/guest/dctcpctl_recovery.py"

FAULTS = {
    "prefixes_stop_at_the_host": Fault(
        "scripts/ctl/sockops.py",
        "scope = ALL if on_host else NETNS",
        "scope = NETNS",
        f"{NODE} exclusion_and_cgroup__",
    ),
    "tools_see_no_pods": Fault(
        "scripts/ctl/namespaces.py",
        "return every() if system.in_initial_netns() else [OWN]",
        "return [OWN]",
        f"{NODE} check__finds_pods",
    ),
    "ended_pods_take_their_counts_along": Fault(
        "scripts/ctl/history.py",
        "[*now.values(), ended]",
        "now.values()",
        f"{NODE} metrics__",
    ),
    "credit_is_advised_though_it_is_on": Fault(
        "scripts/ctl/diagnose.py",
        "if not outcome.credit_is_on():",
        "if True:",
        f"{OUTCOME} wrong_prefix__",
    ),
    "waiting_on_a_busy_link_is_a_finding": Fault(
        OUTCOME_PY,
        "if held and load < _IDLE_LOAD:",
        "if held:",
        f"{OUTCOME} credit__",
    ),
    "names_go_raw_into_the_metrics": Fault(
        "scripts/ctl/status.py",
        "system.printable(key)",
        "key",
        f"{OUTCOME} names__",
    ),
    "intent_is_not_noted": Fault(
        CHANGE,
        "    if steps:\n",
        "    if False:\n",
        f"{RECOVERY} kill__is_found",
    ),
    "lost_state_hides_the_program": Fault(
        "scripts/ctl/recovery.py",
        "programs = sockops.all_attached()",
        "programs = {}",
        f"{RECOVERY} state__that_was_removed",
    ),
    "full_run_keeps_the_old_state": Fault(
        CHANGE,
        "in_place=aim is Aim.OFF",
        "in_place=False",
        f"{RECOVERY} 'run__*.full'",
    ),
}
