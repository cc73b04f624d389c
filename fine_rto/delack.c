// SPDX-License-Identifier: GPL-2.0-only
/*
 * The ACKs that the fine timer sends.
 *
 * The hooks run before the kernel's choice to delay an ACK. So the timer is
 * started on the chance, and finds out when it expires whether one is owed.
 */
#include "internal.h"

/* This many full segments that had no need of the timer are a bulk transfer,
 * where the next segment draws the ACK. The delay is then this many times as
 * long, which saves most of the timer's cost.
 */
#define FINE_RTO_BULK_SEGMENTS	64
#define FINE_RTO_BULK_FACTOR	4

/* The sender of a marked segment may have a tiny window and a tight timeout. */
#define FINE_RTO_MARKED_DIV	4

static u32 fine_rto_delack_us(const struct fine_rto *st)
{
	return READ_ONCE(st->net->enabled) ? READ_ONCE(st->net->delack_us) : 0;
}

static void fine_rto_ack_within(struct fine_rto *st, u32 delay_us)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	st->ack_due_ns = tp->tcp_clock_cache + fine_rto_ns(delay_us);
	fine_rto_wake_by(st, st->ack_due_ns);
}

void fine_rto_data_received(struct sock *sk, bool ce)
{
	const struct inet_connection_sock *icsk = inet_csk(sk);
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 delay_us = st ? fine_rto_delack_us(st) : 0;

	if (!delay_us)
		return;
	if (tp->rcv_nxt - tp->rcv_wup < icsk->icsk_ack.rcv_mss)
		st->bulk = 0;
	else
		st->bulk += st->bulk < FINE_RTO_BULK_SEGMENTS;

	/* An earlier segment's deadline stands while its ACK is owed. */
	if (icsk->icsk_ack.pending & ICSK_ACK_NOW ||
	    (icsk->icsk_ack.pending & ICSK_ACK_TIMER &&
	     st->ack_due_ns != FINE_RTO_NEVER))
		return;
	if (st->bulk == FINE_RTO_BULK_SEGMENTS)
		delay_us *= FINE_RTO_BULK_FACTOR;
	else if (ce)
		delay_us = DIV_ROUND_UP(delay_us, FINE_RTO_MARKED_DIV);
	fine_rto_ack_within(st, delay_us);
}
EXPORT_SYMBOL_GPL(fine_rto_data_received);

/* Without ECN no hook runs for arriving data, but in_ack_event can be made to
 * run for one segment. Each expiry asks for the next.
 */
void fine_rto_expect_data(struct fine_rto *st)
{
	u32 delay_us = fine_rto_delack_us(st);

	st->awaiting &= !!inet_csk_ack_scheduled(st->sk);
	if (delay_us && st->ack_due_ns == FINE_RTO_NEVER)
		fine_rto_ack_within(st, delay_us);
}

/* A firewall that last saw a run of duplicates forgets an idle connection in
 * minutes, not days. One other packet undoes that, once the run is surely over.
 */
void fine_rto_refresh_later(struct fine_rto *st)
{
	st->refresh_due_ns = tcp_sk(st->sk)->tcp_clock_cache;
	if (st->unproven)
		st->refresh_due_ns += jiffies_to_nsecs(TCP_RTO_MIN);
	fine_rto_wake_by(st, st->refresh_due_ns);
}

/* One full segment in mid-message: its successor will draw the ACK. If that is
 * lost, a stock sender probes in 2 ms while both are unacknowledged, but waits
 * 200 ms once the first is. A sender with a fine timer resends the first.
 */
static bool fine_rto_awaits_second(const struct fine_rto *st)
{
	const struct inet_connection_sock *icsk = inet_csk(st->sk);
	const struct tcp_sock *tp = tcp_sk(st->sk);

	return !tcp_ca_needs_ecn(st->sk) && !st->peer_resends &&
	       !(icsk->icsk_ack.pending & ICSK_ACK_PUSHED) &&
	       tp->rcv_nxt - tp->rcv_wup == icsk->icsk_ack.rcv_mss;
}

/* Returns when to look again. */
u64 fine_rto_check_ack(struct fine_rto *st, u64 now_ns)
{
	struct sock *sk = st->sk;

	if (st->refresh_due_ns <= now_ns) {
		st->refresh_due_ns = FINE_RTO_NEVER;
		fine_rto_count(st->net, FINE_RTO_REFRESH_ACKS, 1);
		tcp_priv_send_ack(sk);
	}
	if (st->ack_due_ns <= now_ns) {
		st->ack_due_ns = FINE_RTO_NEVER;
		if (!tcp_ca_needs_ecn(sk))
			tcp_priv_see_next_segment(sk);
		/* A duplicate starts the kernel's quick ACKs. */
		if (st->awaiting && inet_csk(sk)->icsk_ack.quick &&
		    !inet_csk_in_pingpong_mode(sk))
			st->peer_resends = true;
		st->awaiting = fine_rto_awaits_second(st);
		if (inet_csk_ack_scheduled(sk) && !st->awaiting) {
			st->bulk = 0;
			fine_rto_count(st->net, FINE_RTO_DELAYED_ACKS, 1);
			tcp_priv_send_ack(sk);
		}
	} else if (tcp_ca_needs_ecn(sk) && !inet_csk_ack_scheduled(sk)) {
		st->ack_due_ns = FINE_RTO_NEVER;
	}
	return min(st->ack_due_ns, st->refresh_due_ns);
}
