// SPDX-License-Identifier: GPL-2.0-only
/* Whether to act on a connection's silence, after how long, and how. */
#include "internal.h"

/* Probes of new data in one stall, before the first retransmission. */
#define FINE_RTO_MAX_PROBES	8

/* The RTO in force, before backoff and jitter. */
u32 fine_rto_us(const struct fine_rto *st)
{
	u32 min_us = READ_ONCE(st->net->min_us);

	if (fine_rto_classic(st))
		return rto_classic_us(&st->est, min_us);
	return rto_gentle_us(&st->est, min_us, st->backoff,
			     st->lossy ? RTO_LOSSY :
			     st->heard ? RTO_CLEAN : RTO_COLD);
}

/* How long after its last transmission the oldest packet counts as lost. */
u32 fine_rto_wait_us(const struct fine_rto *st)
{
	u32 wait_us = fine_rto_us(st);

	if (fine_rto_classic(st))
		wait_us = rto_doubled_us(wait_us, st->backoff);
	else
		wait_us = rto_gentle_wait_us(wait_us, st->backoff);
	return rto_jittered_us(wait_us, READ_ONCE(st->net->jitter_pct),
			       st->rand);
}

/* How long the connection must also have made no progress. That is normally
 * @wait_us too. But behind a deep queue it would have the last packets of a
 * message wait out the queue twice (RFC 7765). Nor is progress any comfort for
 * a hole that nothing is repairing: RACK forgets those that an undo unmarks.
 */
u32 fine_rto_quiet_us(const struct fine_rto *st, u32 wait_us)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	if (fine_rto_classic(st))
		return wait_us;
	if (tp->sacked_out && !tp->lost_out && !tp->retrans_out)
		return wait_us / 4;
	if (tcp_send_head(st->sk) || st->backoff)
		return wait_us;
	return clamp_t(u64, 8ULL * tcp_min_rtt(tp), wait_us / 4, wait_us);
}

/* How long a SACKed packet may be ahead of an earlier one before that is lost:
 * RACK's window, which the kernel rounds up to ticks. A path that is known to
 * reorder keeps that slack.
 */
u32 fine_rto_reorder_us(const struct fine_rto *st)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	if (tp->reord_seen)
		return RTO_MAX_US;
	return clamp(tcp_min_rtt(tp) / 4 + 1, READ_ONCE(st->net->min_us),
		     RTO_MAX_US);
}

/* Is silence better explained by a delayed ACK than by a loss? Only when the
 * peer is known to delay, nothing waits behind the segment, and there is no
 * sign of congestion. In an incast, the copy is what frees the ACK.
 */
static bool fine_rto_ack_is_held(const struct fine_rto *st)
{
	return st->peer_holds && !st->suspicion && fine_rto_lone_segment(st) &&
	       !fine_rto_classic(st);
}

bool fine_rto_in_charge(const struct fine_rto *st)
{
	return READ_ONCE(st->net->enabled) && st->est.peak_us &&
	       !st->handed_over && !fine_rto_ack_is_held(st);
}

/* Would a tail loss probe be new data? */
static bool fine_rto_has_new_data(const struct sock *sk)
{
	const struct tcp_sock *tp = tcp_sk(sk);

	return tcp_send_head(sk) &&
	       !after(tp->snd_nxt + tp->mss_cache, tcp_wnd_end(tp));
}

/* Which of the kernel's timer events to raise when the wait is over.
 *
 * Until a connection has lost something, silence is more likely a queue that
 * it has not met before. A probe then leaves the window alone, and one of new
 * data wastes nothing at all. After a loss, or behind a hole, it would only
 * cost a round trip.
 */
int fine_rto_event(const struct fine_rto *st)
{
	const struct inet_connection_sock *icsk = inet_csk(st->sk);
	const struct tcp_sock *tp = tcp_sk(st->sk);

	if (icsk->icsk_pending == ICSK_TIME_REO_TIMEOUT)
		return ICSK_TIME_REO_TIMEOUT;
	if (st->lossy || tp->sacked_out || fine_rto_classic(st) ||
	    tcp_snd_cwnd(tp) == 1)
		return ICSK_TIME_RETRANS;
	if (!tp->tlp_high_seq)
		return icsk->icsk_pending;
	if (!tp->tlp_retrans && st->backoff < FINE_RTO_MAX_PROBES &&
	    icsk->icsk_ca_state <= TCP_CA_CWR && fine_rto_has_new_data(st->sk))
		return ICSK_TIME_LOSS_PROBE;
	return ICSK_TIME_RETRANS;
}
