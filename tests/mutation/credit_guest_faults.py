# SPDX-License-Identifier: GPL-2.0-only
"""Deliberate faults in what ties credit's scheduler to sockets and devices."""

from fault import Fault

HOOK = "rx_credit/hook.c"
DEVICE = "rx_credit/device.c"
PORTS = "../tests/guest/credit_ports.py"
NODE = "../tests/guest/dctcpctl_node.py"
RULES = "credit_rules.py"

FAULTS = {
    "syn_offers_a_wide_window": Fault(
        HOOK,
        "rxc_lower_window(skb, rxc_syn_window(sk));",
        "rxc_lower_window(skb, U16_MAX);",
        "credit_window.py new_connection__",
    ),
    "syn_ack_offers_a_wide_window": Fault(
        HOOK,
        "RXC_INITIAL_SEGMENTS * dst_metric_advmss(skb_dst(skb))",
        "U16_MAX",
        "credit_window.py accepted_connection__",
    ),
    "long_messages_keep_their_queue": Fault(
        "rx_credit/short.c",
        "if (rxc_short_met(s, f))",
        "if (rxc_short_met(s, f) && false)",
        "short_messages.py calls__*.one",
    ),
    "turns_are_too_small_for_tso": Fault(
        "rx_credit/window.c",
        "rxc_window_share(s, f) / 3",
        "0",
        "short_messages.py calls__*.four_far",
    ),
    "false_end_is_paid_twice": Fault(
        "rx_credit/sched.c",
        "s->short_first && !s->waiting &&",
        "s->short_first && false &&",
        "short_messages.py calls__*.one",
    ),
    "forgotten_edge_ends_a_message": Fault(
        "rx_credit/message.c",
        "(u16)(f->limit - oldest)",
        "oldest + U16_MAX",
        "short_messages.py calls__*.four_far",
    ),
    "replies_are_held": Fault(
        HOOK,
        "ev.may_hold = conn->client && ",
        "ev.may_hold = ",
        f"{RULES} 'hold__*.reply'",
    ),
    "held_though_a_close_would_discard": Fault(
        HOOK,
        " && !rxc_close_would_discard(sk);",
        " && (!rxc_close_would_discard(sk) || true);",
        f"{RULES} 'hold__*.before_a_reset'",
    ),
    "request_stays_held_after_leaving": Fault(
        "rx_credit/socket.c",
        "if (held && sock_owned_by_user_nocheck(sk))",
        "if (held && false)",
        "credit_window.py leaving__opens_windows_and_sends_requests.off",
    ),
    "each_segment_takes_the_lock": Fault(
        "rx_credit/link.c",
        "if (!conn->scheduled &&",
        "if (false &&",
        f"{RULES} lock__",
    ),
    "each_device_has_its_own_link": Fault(
        DEVICE,
        "if (port->base == base) {",
        "if (false) {",
        f"{PORTS} macvlans__",
    ),
    "container_sets_the_hosts_rate": Fault(
        DEVICE,
        "if (port->base == dev) {",
        "if (dev) {",
        f"{PORTS} 'macvlan__*.host_first'",
    ),
    "each_pod_has_its_own_link": Fault(
        "rx_credit/arrival.c",
        "if (outermost || !rxc_hint_read(rxc_by_hash, hash))",
        "if (true)",
        f"{NODE} pod__that_tc",
    ),
    "connection_moves_in_mid_message": Fault(
        HOOK,
        "? RXC_MOVE_SEGS_BUSY",
        "? RXC_MOVE_SEGS",
        f"{PORTS} bond__keeps",
    ),
    "displaced_note_keeps_the_old_port": Fault(
        HOOK,
        "ingress ?: conn->last_ingress",
        "ingress ?: conn->ingress",
        f"{PORTS} bond__moves",
    ),
    "grant_lost_to_a_system_call": Fault(
        "fine_rto/hooks.c",
        "unlikely(READ_ONCE(st->ext->ack_due))",
        "false",
        "../tests/guest/credit_cpus.py grant__",
    ),
    "bpf_handshake_is_missed": Fault(
        "fine_rto/socket.c",
        "fine_rto_slot(sk)->tag = fine_rto_pending_tag(sk);",
        "fine_rto_slot(sk)->tag = 0;",
        "../tests/guest/credit_bpf.py 'bpf__*.cubic_fine'",
    ),
}
