# SPDX-License-Identifier: GPL-2.0-only
"""The rules of rx_credit's scheduler, each as the fault that takes it out.

Each names the cases of tests/unit/credit that must catch it, by the start of their
names. test_credit_faults.py applies them, and needs no guest.
"""

from fault import Fault

ESTIMATE = "rx_credit/estimate.c"
HEADER = "rx_credit/sched.h"
LINE = "rx_credit/line.c"
MESSAGE = "rx_credit/message.c"
SCHED = "rx_credit/sched.c"
SHORT = "rx_credit/short.c"
WINDOW = "rx_credit/window.c"

FAULTS = {
    # The clock and the lines.
    "grants_are_free": Fault(
        SCHED,
        "+= cost;\n\trxc_clock_charge(s, cost, false);",
        "+= cost;",
        "events__keep",
    ),
    "part_of_a_segment_is_paid_for": Fault(
        SCHED, "room - room % f->mss", "room", "workloads__long_line"
    ),
    "own_queue_passes_for_foreign": Fault(
        ESTIMATE, "> RXC_DRAIN_NS / 2)", "> 2 * RXC_DRAIN_NS)", "workloads__long_line"
    ),
    "unsolicited_data_is_free": Fault(
        SCHED, "if (cost > paid)", "if (false)", "clock__is_charged"
    ),
    "long_answer_is_not_booked": Fault(
        SCHED, "outgrown &&", "false &&", "clock__books"
    ),
    "clock_runs_fast": Fault(
        LINE, "(u64)bytes * 8000", "(u64)bytes * 6000", "clock__spaces"
    ),
    "clock_runs_slow": Fault(
        LINE, "(u64)bytes * 8000", "(u64)bytes * 12000", "workloads__incast"
    ),
    "headers_are_free": Fault(
        HEADER, "/ f->mss * f->header", "* 0", "clock__counts_headers"
    ),
    "idle_clock_saves_up": Fault(
        LINE, "rxc_slack_ns(s) / 2", "rxc_slack_ns(s) * 2", "clock__saves_up"
    ),
    "debt_has_no_bound": Fault(
        LINE, "max(s->clock_ns, most_ns)", "~0ULL", "clock__has_a_bounded"
    ),
    "leaving_returns_no_credit": Fault(
        LINE, "s->clock_ns -= min(", "(void)min(", "clock__gets_back_the"
    ),
    "message_end_returns_no_credit": Fault(
        SCHED,
        "if (f->ended) {",
        "if (f->ended) { f->credit = 0;",
        "clock__gets_back_what",
    ),
    "lines_have_priorities": Fault(
        LINE, "line->served = s->served + bytes;", "", "lines__share"
    ),
    "lines_have_no_guarantee": Fault(
        LINE, "min(clock_ns, guarantee_ns)", "s->clock_ns", "lines__have"
    ),
    "guarantee_is_the_whole_link": Fault(
        LINE, "RXC_GUARANTEE * rxc_ns_for", "rxc_ns_for", "lines__have"
    ),
    "small_answers_wait_for_a_debt": Fault(
        LINE, "id != RXC_LINE_SMALL", "true", "lines__let"
    ),
    "large_answers_pass_a_debt": Fault(
        LINE, "id != RXC_LINE_SMALL", "false", "lines__let"
    ),
    "newcomer_jumps_the_line": Fault(LINE, "!ahead && ", "", "lines__are_first"),
    "line_length_leaks": Fault(LINE, "s->lines[f->line].length--;", "", "events__keep"),
    "timer_forgets_the_lines": Fault(
        LINE, "s->waiting && id <", "false && id <", "events__keep"
    ),
    "timer_forgets_deadlines": Fault(
        LINE, "next_ns = s->deadline_ns;", "next_ns = ~0ULL;", "events__keep"
    ),
    "timer_spins": Fault(LINE, "s->deadline_ns = earliest_ns;", "", "events__keep"),
    # Crowds and leases.
    "no_lease": Fault(
        SCHED, "lease = rxc_may_lease(s, f);", "lease = false;", "workloads__lone"
    ),
    "lease_never_reports": Fault(
        SCHED, "f->leased + cost > RXC_LEASE_BYTES", "false", "workloads__lone"
    ),
    "lease_outlasts_a_crowd": Fault(
        SCHED, "f->lease_ns && rxc_quiet(s)", "f->lease_ns", "lease__ends"
    ),
    "lease_covers_any_request": Fault(
        SCHED, "now_ns < f->lease_ns + RXC_LEASE_NS", "true", "lease__covers"
    ),
    "lease_covers_a_far_larger_answer": Fault(
        SCHED, "f->history.peak / 2 <=", "0U <", "lease__spares"
    ),
    "lease_hides_a_loss": Fault(
        SCHED, "ev->high != ev->ack && !f->gap", "false", "lease__does_not"
    ),
    "upload_needs_the_link": Fault(
        SCHED, "(ev->segments && ev->may_hold)", "ev->may_hold", "events__of"
    ),
    "any_wait_is_a_crowd": Fault(SCHED, "(lost ? 2 : RXC_MANY)", "0", "crowd__is_more"),
    "crowd_goes_unnoticed": Fault(
        SCHED, "WRITE_ONCE(s->crowded, true);", "", "lease__ends"
    ),
    "crowd_never_ends": Fault(
        SCHED, "WRITE_ONCE(s->crowded, false);", "", "crowd__is_soon"
    ),
    "crowd_ends_before_a_timeout": Fault(
        SCHED, "rxc_wary(s) ? RXC_CROWDED_NS", "false ? 0", "crowd__that_lost"
    ),
    "overflow_allows_new_leases": Fault(
        SCHED, "RXC_MANY && !rxc_wary(s)", "RXC_MANY", "crowd__that_lost"
    ),
    "joint_losses_are_no_overflow": Fault(
        SCHED, "++s->crowd_losses >= RXC_MANY", "false", "crowd__that_lost"
    ),
    # Requests.
    "requests_never_held": Fault(SCHED, "if (!hold)", "if (true)", "workloads__incast"),
    "replies_are_held": Fault(
        SCHED, "ev->may_hold && answer", "answer", "hold__is_never"
    ),
    "small_answers_are_held": Fault(
        SCHED, "answer > ev->sending", "answer", "hold__is_not_for_an_answer"
    ),
    "heartbeats_are_held": Fault(
        SCHED, " && !f->spoke", "", "hold__is_not_for_a_heartbeat"
    ),
    "first_request_is_not_held": Fault(
        SCHED, "answer = rxc_floor(f);", "answer = 0;", "hold__is_for"
    ),
    "request_is_held_twice": Fault(
        SCHED,
        "f->cleared = true;",
        "f->asked = false; f->repeats = 1;",
        "hold__is_not_for_the_rest",
    ),
    "request_is_held_in_mid_message": Fault(
        SCHED, "f->state == RXC_IDLE || f->repeats", "true", "hold__is_not_for_a_flow"
    ),
    "second_write_ends_a_hold": Fault(
        SCHED, "ev->may_hold && f->line != RXC_NO_LINE", "false", "hold__outlasts"
    ),
    "hold_ignores_tcps_timer": Fault(
        SCHED, "ev->may_hold && f->line", "f->line", "hold__ends_when_tcp"
    ),
    "hold_ignores_unread_data": Fault(
        SCHED, "rxc_deadline_set(s, f, RXC_HELD, 0);", ";", "hold__ends_when_data"
    ),
    "awaited_has_no_bound": Fault(
        LINE, "rxc_awaits_enough(s)", "false", "awaited__answers_are_bounded"
    ),
    "awaited_leaks": Fault(
        SCHED, "s->awaited_mbit -= f->awaited_mbit;", "", "events__keep"
    ),
    "pause_is_not_awaited": Fault(
        SCHED, "s->answered_ns < f->mark_ns", "false", "awaited__answers_are_bounded"
    ),
    "pause_never_ends": Fault(
        SCHED, "< RXC_PAUSE_NS", "< 1000 * RXC_MS", "awaited__answers_are_given"
    ),
    "overtaken_answer_is_awaited": Fault(
        SCHED, "s->answered_ns < f->mark_ns", "true", "awaited__answers_that"
    ),
    "one_answer_stops_all": Fault(
        SCHED, "s->est.rate_mbit / 2", "~0U", "awaited__answer_of_one"
    ),
    "no_server_is_slow": Fault(
        MESSAGE,
        "f->history.think_us = h->think_us;",
        "f->history.think_us = 0;",
        "slow__servers_are",
    ),
    "slow_servers_are_not_paced": Fault(
        SCHED, "RXC_LINE_SLOW, cost)", "RXC_LINE_SLOW, 0)", "slow__servers_are"
    ),
    "slow_servers_starve_downloads": Fault(
        ESTIMATE, "1 << RXC_LINE_BULK", "0", "workloads__download"
    ),
    "idle_slow_server_has_two_segments": Fault(
        SCHED, "f->ended && rxc_slow(s, f)", "false", "slow__server_begins"
    ),
    "slow_request_brings_two_segments": Fault(
        WINDOW, "slow && share < rxc_floor(f)", "false", "slow__server_begins"
    ),
    "silent_slow_server_is_not_told": Fault(
        SCHED, "narrow ? RXC_SEND_UPDATE", "false ? 0", "slow__server_that"
    ),
    "slow_server_is_served_for_ever": Fault(
        WINDOW, "min(wanted, rxc_floor(f))", "rxc_floor(f)", "slow__server_in"
    ),
    # Windows.
    "edge_rounded_down": Fault(WINDOW, " + unit - 1", "", "events__keep"),
    "window_is_taken_back": Fault(
        WINDOW, "rxc_later(f->limit, f->high + room)", "f->high + room", "events__keep"
    ),
    "window_exceeds_tcps": Fault(
        WINDOW, "min(window, ev->window)", "window", "events__keep"
    ),
    "sequence_does_not_wrap": Fault(
        HEADER, "(s32)(to - from) > 0", "to > from", "events__keep"
    ),
    "floor_of_one_segment": Fault(HEADER, "2U * f->mss", "f->mss", "events__keep"),
    "waiting_flow_is_forgotten": Fault(
        SCHED, "f->state != RXC_WAITING", "false", "workloads__no_mix"
    ),
    "idle_flow_has_no_floor": Fault(
        SCHED, "narrow ? f->mss + 1 : rxc_floor(f)", "0", "events__keep"
    ),
    "lease_does_not_widen": Fault(
        WINDOW, "* f->mss + rxc_received(f)", "* f->mss", "window__on_a_quiet"
    ),
    "turn_has_no_bound": Fault(
        WINDOW, "min(step, rxc_quantum(s, f))", "step", "window__grows"
    ),
    "path_is_not_shared": Fault(
        WINDOW, "pipe / (others + 1)", "pipe", "window__is_a_share"
    ),
    "all_paths_are_short": Fault(
        HEADER, "f->rtt_us + s->est.slack_us", "s->est.slack_us", "window__of_a_far"
    ),
    "echo_needs_credit": Fault(
        WINDOW, "min(ev->sending, rxc_window_ample(f))", "0", "window__lets_back"
    ),
    "last_segment_is_acked_late": Fault(
        WINDOW, "if (rxc_room(f) < rxc_floor(f))", "if (false)", "window__below"
    ),
    "unread_data_is_acked_late": Fault(
        WINDOW, "f->unread ||", "false ||", "window__that_unread"
    ),
    # Messages.
    "short_segment_ends_nothing": Fault(
        MESSAGE, "!(bytes % max(mss, 1U))", "true", "message__ends_with"
    ),
    "window_edge_ends_a_message": Fault(
        MESSAGE, "f->edges[i] == (u16)ev->high", "false", "message__does_not_end_where"
    ),
    "message_ends_behind_a_gap": Fault(
        MESSAGE,
        "if (ev->high != ev->ack)",
        "if (false)",
        "message__does_not_end_behind",
    ),
    "foreseen_size_ends_nothing": Fault(
        MESSAGE, "received == f->history.last", "false", "message__ends_at"
    ),
    "size_is_not_foreseen": Fault(
        MESSAGE, "f->history.last - min(", "0 * min(", "message__may_be"
    ),
    "no_room_beyond_the_end": Fault(
        WINDOW, "rest && rest <= rxc_room(f)", "false", "message__may_be"
    ),
    "silence_begins_no_message": Fault(
        MESSAGE,
        "f->ended && rxc_message_after",
        "false && rxc_message_after",
        "message__begins",
    ),
    "newcomers_share_no_sizes": Fault(
        MESSAGE, "= s->newcomers.steady", "= false", "newcomers__learn_sizes"
    ),
    "newcomers_share_no_think_time": Fault(
        HEADER,
        "f->history.known ? &f->history",
        "true ? &f->history",
        "newcomers__learn_think",
    ),
    # Silence.
    "silence_widens_nothing": Fault(
        SCHED, "f->repeats == 1", "false", "silence__in_mid"
    ),
    "silence_widens_again": Fault(
        SCHED,
        "rxc_room(f) < 2 * rxc_floor(f) && f->repeats == 1",
        "f->repeats < 9",
        "silence__in_mid",
    ),
    "update_not_repeated": Fault(
        SCHED, "f->blocked && f->repeats", "false && f->repeats", "silence__after"
    ),
    "update_lost_to_an_outage": Fault(SCHED, "< RXC_REPEATS", "< 6", "silence__after"),
    "repeats_do_not_back_off": Fault(
        SCHED, "min_t(u8, f->repeats, 8)", "0", "silence__after"
    ),
    "repeats_are_identical": Fault(
        SCHED, "!(f->repeats % RXC_IDENTICAL_ACKS)", "0", "silence__draws"
    ),
    "stalled_reader_draws_updates": Fault(
        SCHED, "!rxc_span(f->limit, f->tcp_edge)", "false", "silence__of_a_reader"
    ),
    # The rate.
    "clock_never_gains": Fault(
        ESTIMATE, "e->gain = gain;", "e->gain = gain = min(gain, 0);", "rate__too_low"
    ),
    "rate_never_rises": Fault(
        ESTIMATE, "min(mbit, e->last_mbit)", "0U", "rate__too_low"
    ),
    "rate_is_not_searched_for": Fault(
        ESTIMATE, "gain > 0 && !e->wary_ns", "false", "rate__unknown"
    ),
    "gain_rises_at_once": Fault(
        ESTIMATE, "e->gain + step", "RXC_GAIN_MOST", "rate__that_is_right"
    ),
    "lone_download_may_fill_the_port": Fault(
        WINDOW, "!(rxc_wary(s) &&", "!(false &&", "window__of_a_lone"
    ),
    "one_batch_raises_the_rate": Fault(
        ESTIMATE, "min(mbit, e->last_mbit)", "mbit", "rate__is_not_raised"
    ),
    "clock_ignores_a_queue": Fault(
        ESTIMATE, "clamp(gain, -RXC_GAIN_MOST", "clamp(gain, 0", "rate__a_little"
    ),
    "foreign_queue_is_ours": Fault(
        ESTIMATE, "> RXC_DRAIN_NS)", "> 1000 * RXC_MS)", "rate__does_not_yield"
    ),
    "overflow_cuts_nothing": Fault(
        SCHED, "rxc_estimate_overflow(s);", ";", "rate__far_too_high"
    ),
    "first_burst_is_not_measured": Fault(
        ESTIMATE, "max3(peak, rxc_period_mbit(s),", "max(peak,", "rate__survives"
    ),
    "any_loss_cuts_the_rate": Fault(
        SCHED, "s->est.queued_ns >= since_ns", "true", "rate__is_not_cut"
    ),
    # Short messages beside long ones.
    "short_never_go_first": Fault(
        SHORT, "WRITE_ONCE(s->short_first, first);", "", "short__meet"
    ),
    "short_go_first_between_long_ones": Fault(
        SHORT,
        "s->short_seen_ns >= (f->lease_ns ?: f->heard_ns)",
        "s->short_seen_ns",
        "short__go_first_only",
    ),
    "short_go_first_for_ever": Fault(
        SHORT, "now_ns + RXC_SHORT_MOST_NS", "~0ULL", "short__go_first_for"
    ),
    "bulk_keeps_its_lease": Fault(
        SCHED, "if (s->short_first)\n\t\treturn false;", "", "short__meet"
    ),
    "bulk_has_an_equal_share": Fault(
        LINE, "bytes *= RXC_BULK_WEIGHT;", ";", "short__and_medium_go"
    ),
    "bulk_starves": Fault(
        LINE, "bytes *= RXC_BULK_WEIGHT;", "bytes *= 100;", "short__and_medium_go"
    ),
    "bulk_in_line_is_a_crowd": Fault(
        SCHED, " - s->lines[RXC_LINE_BULK].length", "", "short__many"
    ),
    "young_flow_has_an_equal_window": Fault(
        WINDOW, "flows = min(flows, RXC_YOUNG_PARTS);", ";", "short__and_medium_have"
    ),
    "shares_ignore_a_foreign_queue": Fault(
        WINDOW, " + s->est.lasting_us)", ")", "short__leave_d"
    ),
    "shares_yield_to_an_overflow": Fault(
        WINDOW, " && !overflows", " && (!overflows || true)", "short__leave_b"
    ),
    "request_gets_a_share_at_once": Fault(
        WINDOW, "!most && !rxc_received(f)", "false", "short__request_leaves"
    ),
    "short_message_needs_a_grant": Fault(
        SCHED, "rxc_window_offer(f, RXC_SHORT_BYTES);", ";", "short__need_no"
    ),
    "short_are_admitted_in_a_crowd": Fault(
        HEADER, "s->short_first && !s->crowded", "s->short_first", "short__need_no"
    ),
    "short_are_admitted_after_an_overflow": Fault(
        HEADER, "!s->crowded && !rxc_wary(s)", "!s->crowded", "short__need_a"
    ),
    "request_waits_behind_bulk": Fault(
        LINE, "RXC_SHORT_DEBT * slack_ns", "0", "short__requests"
    ),
    "requests_leave_in_bursts": Fault(
        LINE, "RXC_SHORT_DEBT * slack_ns", "8 * slack_ns", "short__requests"
    ),
    "short_passes_for_the_rest_of_a_long_one": Fault(
        MESSAGE, "? RXC_SILENCE_NS : 0", "? 0 : 0", "short__after_a_long"
    ),
    "new_message_passes_for_a_timeout": Fault(
        SCHED,
        "(!s->short_first || s->crowded || f->asked)",
        "true",
        "short__after_a_si",
    ),
}
