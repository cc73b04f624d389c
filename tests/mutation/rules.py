# SPDX-License-Identifier: GPL-2.0-only
"""The rules of the control law, each as the fault that takes it out.

ablate.py measures what each earns.
"""

from fault import Fault

DELACK = "fine_rto/delack.c"
HOOKS = "fine_rto/hooks.c"
MODE = "fine_rto/mode.c"
PEER = "fine_rto/peer_delay.c"
POLICY = "fine_rto/policy.c"
RTO = "fine_rto/rto_math.h"
TIMER = "fine_rto/timer.c"
PAUSING = "../tests/guest/pausing.py"
WAITS = "../tests/guest/rto_waits.py"
WINDOW = "tcp_dctcp_ext/window.c"

# These are for speed.
SPEED = {
    "no_guess_at_the_queue": Fault(
        RTO,
        "RTO_GUESS_RTTS * rtt_us,",
        "rtt_us,",
        f"{WAITS} before_a_loss__",
    ),
    "no_short_rto_after_a_loss": Fault(
        POLICY,
        "rto_lossy_us(",
        "rto_lossless_us(",
        f"{WAITS} after_a_loss__",
    ),
    "no_probes": Fault(
        POLICY,
        "return st->mode != FINE_RTO_COLD || !st->maybe_spurious;",
        "return false;",
        "rto_gentle.py probes__are_new_data",
    ),
    "no_close_retries": Fault(
        RTO,
        "min(needed + 1,",
        "min(!!needed + 1U,",
        f"{WAITS} 'retries__stay_close*its_own'",
    ),
    "no_shared_evidence": Fault(
        POLICY,
        "fine_rto_dest_tries(st)",
        "fine_rto_congested(st) * fine_rto_dest_tries(st)",
        f"{WAITS} 'retries__stay_close*another'",
    ),
    "no_evidence_from_delayed_acks": Fault(
        HOOKS,
        "if (st->backoff > 1)",
        "if (false)",
        f"{WAITS} retries__lost_before",
    ),
    "no_tail_rule": Fault(
        POLICY,
        "if (!tcp_send_head(st->sk))",
        "if (false)",
        f"{WAITS} progress__does_not_put_off_the_end",
    ),
    "no_quick_ack_for_marks": Fault(
        DELACK,
        "else if (ce)",
        "else if (false)",
        "rto_gentle.py delack__is_a_quarter",
    ),
    "no_window_of_one": Fault(
        WINDOW,
        "DCTCP_SMALL_FLOOR ? 2 : 1",
        "DCTCP_SMALL_FLOOR ? 2 : 2",
        f"{PAUSING} timeouts__hold",
    ),
    "no_marks_in_recovery": Fault(
        WINDOW,
        "ca->ece && inet_csk(sk)",
        "false && inet_csk(sk)",
        f"{PAUSING} timeouts__and_marks",
    ),
    "no_ramp": Fault(
        WINDOW,
        "if (dctcp_may_ramp(sk))",
        "if (dctcp_may_ramp(sk) && false)",
        "straggler.py drained_queue__",
    ),
    "no_restart": Fault(
        WINDOW,
        "if (!periods ||",
        "if (true ||",
        "straggler.py idle_window__halves",
    ),
    "no_pacing_of_batches": Fault(
        "tcp_dctcp_ext/pacing.c",
        "if (uneven && ca->uneven_rtts)",
        "if (false)",
        "pacing.py batched_acks__",
    ),
    "no_pacing": Fault(
        "tcp_dctcp_ext/pacing.c",
        "ca->shallow_windows && dctcp_long_path(sk)",
        "ca->shallow_windows && false && dctcp_long_path(sk)",
        "pacing.py long_path__is_paced_in_pairs",
    ),
}

# These bound an inference, or keep an ordinary case as it is with stock TCP.
SAFETY = {
    "retries_need_no_evidence": Fault(
        RTO,
        "min(needed + 1,",
        "min(needed + 16,",
        f"{WAITS} retries__double",
    ),
    "close_retries_never_end": Fault(
        RTO,
        "tries >= RTO_FAST_TRIES",
        "false",
        f"{WAITS} retries__end",
    ),
    "close_retries_ignore_the_usual": Fault(
        RTO,
        "min(needed + 1,",
        "min(16 * needed + 1,",
        f"{WAITS} retries__stay_close",
    ),
    "retries_sleep_through_a_reroute": Fault(
        POLICY,
        "st->silence_us < FINE_RTO_REROUTE_US",
        "false",
        f"{WAITS} retries__double",
    ),
    "retries_spread_out_in_a_reroute": Fault(
        POLICY,
        "FINE_RTO_REROUTE_WAIT_US 3000U",
        "FINE_RTO_REROUTE_WAIT_US 50000U",
        f"{WAITS} retries__double",
    ),
    "first_flight_expects_a_reroute": Fault(
        POLICY,
        "st->mode != FINE_RTO_COLD && st->backoff",
        "st->backoff",
        f"{WAITS} retries__of_a_first_flight",
    ),
    "destination_has_no_bound": Fault(
        "fine_rto/dests.c",
        "retries >= FINE_RTO_DEST_RETRIES",
        "false",
        f"{WAITS} retries__are_bounded",
    ),
    "one_stall_is_believed": Fault(
        RTO,
        "min(est->flight_us, est->older_us)",
        "est->flight_us",
        f"{WAITS} long_round_trip__",
    ),
    "evidence_never_lapses": Fault(
        MODE,
        "st->congested_flights -= !!st->congested_flights;",
        "",
        "rto_gentle.py modes__follow",
    ),
    "late_ack_is_a_loss": Fault(
        HOOKS,
        "fine_rto_on_late_ack(st);",
        "",
        f"{WAITS} late_ack__",
    ),
    "late_ack_erases_all_evidence": Fault(
        MODE,
        "st->was_congested = fine_rto_congested(st);",
        "",
        f"{WAITS} earlier_loss__",
    ),
    "lost_ack_is_a_long_path": Fault(
        HOOKS,
        "if (st->silence_us && st->maybe_spurious &&",
        "if (false &&",
        f"{WAITS} lost_acks__",
    ),
    "retry_clock_starts_early": Fault(
        MODE,
        "tcp_priv_restart_retry_clock(st->sk);",
        "",
        f"{WAITS} few_retries__",
    ),
    "kernels_timeout_is_put_off": Fault(
        TIMER,
        "max(left, 0L)",
        "max(left, (long)TCP_RTO_MIN)",
        f"{WAITS} kernels_timeout__",
    ),
    "duplicates_come_last": Fault(
        HOOKS,
        "fine_rto_refresh_later(st);",
        "st->dup_acks = 0;",
        f"{WAITS} duplicates__",
    ),
    "local_queue_is_a_loss": Fault(
        TIMER,
        "if (fine_rto_in_host_queue(st->sk, head))",
        "if (fine_rto_in_host_queue(st->sk, head) && false)",
        "rto_hazards.py local_queue__",
    ),
    "zero_window_is_a_loss": Fault(
        TIMER,
        " || !tp->snd_wnd ||",
        " ||",
        "rto_hazards.py zero_window__",
    ),
    "undo_hides_a_loss": Fault(
        "include/tcp_private.h",
        "!(sacked & TCPCB_SACKED_ACKED) &&",
        "list_empty(&skb->tcp_tsorted_anchor) && !(sacked & TCPCB_SACKED_ACKED) &&",
        "rto_hazards.py undo__does_not_hide_a_later_loss.split",
    ),
    "lone_segment_is_acked_early": Fault(
        DELACK,
        " && !st->ack_held)",
        ")",
        "rto_gentle.py delack__spares",
    ),
    "lone_segment_always_waits": Fault(
        DELACK,
        " && !st->peer_retransmits",
        "",
        "rto_gentle.py delack__spares",
    ),
    "delayed_ack_is_a_loss": Fault(
        PEER,
        "return delay_us + delay_us / 2;",
        "return 0;",
        "unmodified_peer.py requests__few_are_sent_twice_by_a_wrapper",
    ),
    "delays_are_not_shared": Fault(
        MODE,
        "fine_rto_dest_delay_us(st)",
        "0",
        "unmodified_peer.py requests__few_are_sent_twice_on_brief",
    ),
    "peer_must_send_dsacks": Fault(
        PEER,
        "(tcp_is_reno(tp) || suspected)",
        "(tcp_is_reno(tp) || (suspected && false))",
        "../tests/guest/delayed_acks.py no_dsack__",
    ),
    "fin_is_resent_at_once": Fault(
        PEER,
        " || fine_rto_bare_fin(st))",
        " || (fine_rto_bare_fin(st) && false))",
        "rto_hazards.py bare_fin__",
    ),
    "delayed_ack_needs_ecn": Fault(
        DELACK,
        "tcp_priv_see_next_segment(sk);",
        "st->bulk_segs = 0;",
        "rto_gentle.py delack__needs_no_ecn",
    ),
    "bulk_pays_for_the_timer": Fault(
        DELACK,
        "delay_us *= FINE_RTO_BULK_FACTOR;",
        "delay_us *= 1;",
        "rto_gentle.py delack__is_four_times",
    ),
    "small_window_never_pauses": Fault(
        "tcp_dctcp_ext/pacing.c",
        "(u64)pause_us * NSEC_PER_USEC",
        "pause_us",
        f"{PAUSING} marks__slow",
    ),
    "one_packet_has_no_cwr": Fault(
        WINDOW,
        "tcp_priv_queue_cwr(sk);",
        "return;",
        f"{PAUSING} one_packet__",
    ),
    "ramp_into_a_busy_long_path": Fault(
        WINDOW,
        "base_us / DCTCP_IDLE_DIV",
        "base_us / 2",
        "straggler.py long_path__is_idle",
    ),
    "marks_alone_cause_pauses": Fault(
        WINDOW,
        "u8 losses = dctcp_new_losses(sk);",
        "u8 losses = dctcp_new_losses(sk) + ca->ece;",
        "subpacket.py marks__alone",
    ),
    "spurious_timeout_lowers_the_floor": Fault(
        WINDOW,
        "floor(ca->floor, spurious)",
        "floor(ca->floor, 0)",
        f"{PAUSING} spurious_timeouts__",
    ),
    "pause_ignores_the_age": Fault(
        WINDOW,
        "dctcp_message_age_us(sk) / DCTCP_PAUSE_AGE_DIV",
        "dctcp_message_age_us(sk)",
        f"{PAUSING} pause__is_a_small_part",
    ),
    "shut_out_flow_starts_fast": Fault(
        WINDOW,
        "return DCTCP_SHUT_OUT_LOSSES;",
        "timeouts |= 1;",
        f"{PAUSING} shut_out__",
    ),
    "last_packets_pause": Fault(
        WINDOW,
        "\t\tmax_us = 0;",
        "\t\tmax_us++;",
        f"{PAUSING} pause__is_not_for",
    ),
    "short_queue_is_a_short_flow": Fault(
        WINDOW,
        "!tcp_priv_writer_waits(sk)",
        "true",
        f"{PAUSING} pause__is_for_a_program",
    ),
    "floor_never_creeps_up": Fault(
        "tcp_dctcp_ext/dctcp_math.h",
        "DCTCP_FLOOR_GAIN / max(floor, 1U)",
        "0",
        f"{PAUSING} marks__without_loss",
    ),
    "slow_start_ignores_the_queue": Fault(
        WINDOW,
        "ca->rtt_us / 2 > max_t(",
        "0 > max_t(",
        "straggler.py slow_start__",
    ),
    "batches_excuse_any_queue": Fault(
        WINDOW,
        "ca->batch_rtt_us) &&",
        "-!!ca->batch_rtt_us) &&",
        "pacing.py batched_acks__excuse",
    ),
    "old_message_grows_fast": Fault(
        WINDOW,
        "\tDCTCP_RAMP_US)",
        "\tU32_MAX)",
        "straggler.py old_message__",
    ),
    "long_flow_grows_fast": Fault(
        WINDOW,
        "DCTCP_RAMP_RTTS * base_us",
        "U32_MAX",
        "straggler.py long_flow__",
    ),
}
