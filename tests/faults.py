# SPDX-License-Identifier: GPL-2.0-only
"""Deliberate faults, each with the test that must catch it.

test_faults.py checks that they still apply, and full_faults.py applies them.
"""

from typing import NamedTuple

ALPHA = "tcp_dctcp_ext/dctcp_math.h"
DCTCP = "tcp_dctcp_ext/dctcp.c"
RTO = "fine_rto/rto_math.h"
TIMER = "fine_rto/timer.c"
QUEUE = "sch_dcmark/queue.c"


class Fault(NamedTuple):
    file: str
    right: str
    wrong: str
    test: str  # a file of selftests/, and the start of its cases' names

    def apply(self, source):
        if (count := source.count(self.right)) != 1:
            raise ValueError(f"{self.file} has {self.right!r} {count} times, not once")
        return source.replace(self.right, self.wrong)


FAULTS = {
    "wrong_gain": Fault(
        "tcp_dctcp_ext/netns.c",
        ".shift_g = 4",
        ".shift_g = 3",
        "rfc8257_alpha.py alpha__starts_at_one",
    ),
    "alpha_of_ten_bits": Fault(
        ALPHA,
        "return min(alpha, DCTCP_ALPHA_ONE);",
        "return min(alpha, DCTCP_ALPHA_ONE) & ~1023;",
        "rfc8257_alpha.py alpha__registers_one_per_cent",
    ),
    "alpha_counts_acks": Fault(
        DCTCP,
        "acked = tp->snd_una - ca->snd_una;",
        "acked = tp->snd_una != ca->snd_una;",
        "rfc8257_alpha.py alpha__counts_bytes",
    ),
    "window_ends_early": Fault(
        DCTCP,
        "after(tp->snd_una, ca->window_end)",
        "acked && !before(tp->snd_una, ca->window_end)",
        "rfc8257_alpha.py alpha__moves_only",
    ),
    "cut_too_small": Fault(
        ALPHA,
        "DCTCP_ALPHA_ONE) / 2",
        "DCTCP_ALPHA_ONE) / 3",
        "rfc8257_window.py marks__cut_by_half",
    ),
    "loss_after_a_mark_is_free": Fault(
        DCTCP,
        "tp->prior_cwnd / 2",
        "tp->prior_cwnd",
        "rfc8257_window.py loss__after_marks",
    ),
    "change_of_ce_is_acked_late": Fault(
        DCTCP,
        "inet_csk(sk)->icsk_ack.pending |= ICSK_ACK_NOW;",
        "",
        "rfc8257_receiver.py echo__clears_at_once",
    ),
    "old_state_is_not_acked": Fault(
        DCTCP,
        "compat_tcp_send_ack(sk, ca->rcv_nxt);",
        "",
        "rfc8257_receiver.py echo__lets_the_sender_count",
    ),
    "fallback_keeps_ect": Fault(
        DCTCP,
        "INET_ECN_dontxmit(sk);",
        "",
        "rfc8257_handshake.py fallback__when_chosen",
    ),
    "no_jitter": Fault(
        "fine_rto/policy.c",
        "READ_ONCE(st->net->jitter_pct)",
        "0",
        "rto_timing.py classic__lost_tails",
    ),
    "backoff_quadruples": Fault(
        RTO,
        "<< min(times, 31U)",
        "<< min(2 * times, 31U)",
        "rto_timing.py classic__without_jitter",
    ),
    "delayed_ack_in_wrong_unit": Fault(
        "fine_rto/hooks.c",
        "fine_rto_ns(delay_us)",
        "delay_us * 1024ULL",
        "rto_timing.py delack__waits",
    ),
    "kernel_rto_is_inflated": Fault(
        TIMER,
        "icsk->icsk_rto = rto;",
        "icsk->icsk_rto = max(icsk->icsk_rto, rto);",
        "outage.py outage__survived_as_by_stock_tcp.default.closed.15",
    ),
    "local_queue_is_a_loss": Fault(
        TIMER,
        "skb_fclone_busy(st->sk, head)",
        "false",
        "rto_hazards.py local_queue__",
    ),
    "zero_window_is_a_loss": Fault(
        TIMER,
        "!tp->snd_wnd",
        "false",
        "rto_hazards.py zero_window__",
    ),
    "peers_are_forgotten": Fault(
        "fine_rto/hooks.c",
        "if (fine_rto_peer_holds(st))",
        "if (false)",
        "unmodified_peer.py requests__few_are_sent_twice_on_brief",
    ),
    "small_window_never_pauses": Fault(
        "tcp_dctcp_ext/pacing.c",
        "(u64)pause_us * NSEC_PER_USEC",
        "pause_us",
        "subpacket.py marks__slow",
    ),
    "straggler_keeps_its_window": Fault(
        "tcp_dctcp_ext/straggler.c",
        "!ca->reno_cwnd || tp->snd_una != tp->write_seq",
        "true",
        "straggler.py drained_queue__",
    ),
    "pacing_by_an_unknown_rtt": Fault(
        "tcp_dctcp_ext/pacing.c",
        " && tcp_min_rtt(tp) != ~0U",
        "",
        "pacing.py pacing__needs_a_measured",
    ),
    "marking_off_by_one": Fault(
        QUEUE,
        "found > k->value",
        "found >= k->value",
        "dcmark_queue.py mark__starts_above_threshold",
    ),
    "limit_off_by_one": Fault(
        QUEUE,
        "dcmark_exceeds(&cfg->limit, bytes, packets)",
        "dcmark_exceeds(&cfg->limit, bytes + 1, packets)",
        "dcmark_queue.py drop__only_at_the_limit",
    ),
}
