// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reading a connection's ACKs: what they time, and what they say was lost.
 *
 * Kernels differ in the order of the two ACK hooks, and no probe can tell. So
 * pkts_acked alone deals with progress, and in_ack_event with the rest.
 */
#include "internal.h"

/* TCP's timestamps tick this often, so an RTT from them is that much too long.
 */
#define FINE_RTO_TIMESTAMP_US	1000

/* A stateful firewall takes this many duplicates for a dying connection. */
#define FINE_RTO_FIREWALL_DUPLICATES	3

/* Have the timer look in time for the next packet that may leave. */
static void fine_rto_watch(struct fine_rto *st)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	fine_rto_wake_by(st, max(tp->tcp_clock_cache, tp->tcp_wstamp_ns) +
			     fine_rto_ns(st->watch_us));
}

/* How many of our retransmissions this ACK shows to have been spurious. */
static u32 fine_rto_take_spurious(struct fine_rto *st, bool duplicate_ack)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);
	u32 count = tp->dsack_dups - st->dsack_dups ?: duplicate_ack;

	st->dsack_dups = tp->dsack_dups;
	count = min_t(u32, count, st->unproven);
	if (likely(!count))
		return 0;
	st->unproven -= count;
	st->spurious += count;
	fine_rto_count(st->net, FINE_RTO_SPURIOUS_TIMEOUTS, count);
	return count;
}

/* The original's ACK came first, and now the retransmission's has. That times
 * the path, even where nothing else can.
 */
static void fine_rto_was_only_late(struct fine_rto *st)
{
	rto_observe_late(&st->est, fine_rto_since_fired_us(st));
	fine_rto_on_late_ack(st);
	if (++st->duplicates >= FINE_RTO_FIREWALL_DUPLICATES)
		fine_rto_refresh_later(st);
}

/* An ACK of resent data gives no RTT, but two bounds on it: RACK may have timed
 * the latest transmission, and @rtt_us may come from timestamps.
 */
static void fine_rto_bound_rtt(struct fine_rto *st, s32 rtt_us)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	/* It took a duplicate to draw this ACK, so an earlier one was lost or
	 * held back. Both bounds would time that silence, and not the path.
	 */
	if (st->silence_us && st->unproven && tp->dsack_dups != st->dsack_dups)
		return;
	if (tp->rack.mstamp + tp->rack.rtt_us == tp->tcp_mstamp)
		rto_observe(&st->est, tp->rack.rtt_us);
	if (rtt_us > FINE_RTO_TIMESTAMP_US)
		rto_observe(&st->est, rtt_us - FINE_RTO_TIMESTAMP_US);
}

/* Does this ACK answer a retransmission, as far as can be told yet? A probe
 * resends the end of the flight, and a timestamp can show an earlier departure.
 */
static bool fine_rto_repaired(const struct fine_rto *st, s32 rtt_us)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	if (rtt_us - FINE_RTO_TIMESTAMP_US > (s32)fine_rto_since_fired_us(st))
		return false;
	return tp->retrans_stamp || (st->silence_us && st->unproven &&
				     !before(tp->snd_una, st->resent_end));
}

/* Progress over data that may have been sent twice. Why was it? */
static void fine_rto_resent_acked(struct fine_rto *st, s32 rtt_us)
{
	bool prodded = fine_rto_peer_was_prodded(st);
	bool spurious = fine_rto_take_spurious(st, prodded);

	if (spurious && st->silence_us) {
		fine_rto_peer_prodded(st);
		/* Any earlier tries were lost, or they would have drawn it. */
		if (st->backoff > 1)
			fine_rto_dest_set_tries(st, st->backoff + 1);
		/* It cost a packet, so the evidence wears out sooner. */
		fine_rto_on_quiet_flight(st);
	} else if (spurious) {
		fine_rto_was_only_late(st);
	} else if (fine_rto_repaired(st, rtt_us)) {
		fine_rto_on_loss(st);
	}
}

static void fine_rto_end_flight(struct fine_rto *st)
{
	if (rto_end_flight(&st->est, tcp_sk(st->sk)->tcp_mstamp))
		fine_rto_count(st->net, FINE_RTO_RTT_SPIKES, 1);
	st->flight_end = tcp_sk(st->sk)->snd_nxt;
	fine_rto_on_quiet_flight(st);
	fine_rto_update_watch(st);
}

static void fine_rto_progress(struct fine_rto *st, bool resent, s32 rtt_us)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	if (unlikely(resent)) {
		fine_rto_resent_acked(st, rtt_us);
	} else {
		/* What was sent after the last retransmission has arrived. */
		st->resent_end = tp->snd_una;
		st->unproven = 0;
	}
	fine_rto_dest_heard(st);
	st->snd_una = tp->snd_una;
	st->restart_ns = tp->tcp_clock_cache;
	st->refresh_due_ns = FINE_RTO_NEVER;
	st->duplicates = 0;
	st->in_host = false;

	if (unlikely(st->backoff)) {
		/* Karn's rule: only an RTT sample ends the classic backoff. */
		if (!resent || !fine_rto_classic(st))
			st->backoff = 0;
		st->silence_us = 0;
		fine_rto_update_watch(st);
	}
	if (unlikely(st->mode == FINE_RTO_COLD || st->mode == FINE_RTO_KERNEL))
		fine_rto_on_progress(st);
	if (!before(tp->snd_una, st->flight_end))
		fine_rto_end_flight(st);
}

void fine_rto_pkts_acked(struct sock *sk, const struct ack_sample *sample)
{
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	bool resent;

	if (!st)
		return;
	if (unlikely(st->total_retrans != tp->total_retrans)) {
		st->total_retrans = tp->total_retrans;
		st->resent_end = tp->snd_nxt;
	}
	resent = before(st->snd_una, st->resent_end);

	if (unlikely(resent))
		fine_rto_bound_rtt(st, sample->rtt_us);
	else if (sample->rtt_us >= 0 &&
		 !(st->delay_us && fine_rto_peer_timed(st, sample->rtt_us)))
		rto_sample(&st->est, sample->rtt_us);

	if (st->snd_una != tp->snd_una)
		fine_rto_progress(st, resent, sample->rtt_us);
	if (likely(READ_ONCE(st->net->enabled)) && tp->packets_out)
		fine_rto_watch(st);
}
EXPORT_SYMBOL_GPL(fine_rto_pkts_acked);

/* Without D-SACK, a segment that arrives twice draws a bare duplicate ACK. */
static bool fine_rto_bare_duplicate(const struct fine_rto *st)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	return !tp->dsack_dups && st->last_ack == tp->snd_nxt &&
	       st->last_segs_in == tp->data_segs_in &&
	       tp->snd_wnd == st->last_wnd;
}

void fine_rto_in_ack_event(struct sock *sk, u32 flags)
{
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);

	if (!st)
		return;
	if (unlikely(st->unproven)) {
		if (st->snd_una == tp->snd_una &&
		    fine_rto_take_spurious(st, fine_rto_bare_duplicate(st)))
			fine_rto_was_only_late(st);
		st->last_ack = tp->snd_una;
		st->last_segs_in = tp->data_segs_in;
		st->last_wnd = tp->snd_wnd;
	}
	if (flags & CA_ACK_ECE)
		fine_rto_on_mark(st);
	if (tp->snd_una == tp->snd_nxt && !tcp_ca_needs_ecn(sk))
		fine_rto_expect_data(st);
	/* The timer stands aside for a closed window, which this may open. */
	else if (unlikely(st->armed_ns == FINE_RTO_NEVER) &&
		 tp->snd_una != tp->snd_nxt && READ_ONCE(st->net->enabled))
		fine_rto_watch(st);
}
EXPORT_SYMBOL_GPL(fine_rto_in_ack_event);

void fine_rto_set_state(struct sock *sk, u8 state)
{
	struct fine_rto *st;

	/* A new path MTU enters this state too, but not from the timer. */
	if (state != TCP_CA_Loss || inet_csk(sk)->icsk_pending)
		return;
	st = fine_rto_get(sk);
	if (!st)
		return;
	fine_rto_count(st->net, FINE_RTO_KERNEL_TIMEOUTS, 1);
	fine_rto_on_kernel_timeout(st);
}
EXPORT_SYMBOL_GPL(fine_rto_set_state);

/* The one hook that precedes every kind of send: data, FIN, paced or resent. */
u32 fine_rto_min_tso_segs(struct sock *sk)
{
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);

	if (st && READ_ONCE(st->net->enabled)) {
		st->sent_segs_in = tp->data_segs_in;
		/* A setting may have changed since the last flight. */
		if (!tp->packets_out)
			fine_rto_update_watch(st);
		fine_rto_watch(st);
	}
	/* Last, as a BPF program may replace the algorithm when it is sent. */
	if (st && st->tenant && unlikely(READ_ONCE(st->tenant->ack_due))) {
		WRITE_ONCE(st->tenant->ack_due, false);
		tcp_priv_send_ack(sk);
	}
	return READ_ONCE(sock_net(sk)->ipv4.sysctl_tcp_min_tso_segs);
}
EXPORT_SYMBOL_GPL(fine_rto_min_tso_segs);
