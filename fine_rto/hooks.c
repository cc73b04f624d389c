// SPDX-License-Identifier: GPL-2.0-only
/* What the timer learns from a connection's ACKs, sends and arrivals. */
#include "internal.h"

/* For how many epochs a loss is remembered: about as long as the peak RTT
 * still tells the depth of the queue that overflowed.
 */
#define FINE_RTO_LOSS_MEMORY	16
/* The same for a held ACK. Linux answers a duplicate with 16 prompt ones. */
#define FINE_RTO_HOLD_MEMORY	64
/* After a mark or a loss, this many needless copies are worth their price. */
#define FINE_RTO_SUSPICION	8
/* For how many arriving segments a mark on one of them is remembered. */
#define FINE_RTO_CE_MEMORY	32
/* This many segments with no silence between them are a steady stream. */
#define FINE_RTO_STREAM_SEGMENTS	8
/* This many that had no need of the delayed ACK's timer are a bulk transfer. */
#define FINE_RTO_BULK_SEGMENTS		64

/* May data from ->snd_una on have been sent more than once? */
static bool fine_rto_resent(struct fine_rto *st, const struct tcp_sock *tp)
{
	if (st->total_retrans != tp->total_retrans) {
		st->total_retrans = tp->total_retrans;
		st->resent_end = tp->snd_nxt;
	}
	return before(st->snd_una, st->resent_end);
}

/* The peer reports @dups segments that it received twice. */
static void fine_rto_dsacked(struct fine_rto *st, u32 dups, bool progress)
{
	dups = min_t(u32, dups, st->unproven);
	if (!dups)
		return;
	st->unproven -= dups;
	st->spurious += dups;
	fine_rto_count(st->net, FINE_RTO_SPURIOUS_TIMEOUTS, dups);

	if (progress && st->backoff) {
		/* No ACK came until the copy drew one: the peer held it. */
		st->peer_holds = FINE_RTO_HOLD_MEMORY;
		st->suspicion -= !!st->suspicion;
	} else {
		/* The original's ACK came first: it was only late. */
		st->lossy = 0;
	}
}

/* Memories fade by the epoch, which lasts at least one peak RTT. */
static void fine_rto_age(struct fine_rto *st, u32 now_us)
{
	if (now_us - st->epoch_us < st->est.peak_us)
		return;
	st->epoch_us = now_us;
	rto_end_epoch(&st->est);
	st->lossy -= !!st->lossy;
	st->peer_holds -= !!st->peer_holds;
}

/* Kernels differ in the order of the two ACK hooks, and no probe can tell.
 * So both start here, and the second finds nothing new.
 */
static void fine_rto_acked(struct fine_rto *st, const struct tcp_sock *tp)
{
	u32 dups = tp->dsack_dups - st->dsack_dups;
	bool progress = st->snd_una != tp->snd_una;

	if (unlikely(dups)) {
		st->dsack_dups = tp->dsack_dups;
		fine_rto_dsacked(st, dups, progress);
	}
	if (!progress)
		return;

	st->acked_by_copy = dups && st->backoff;
	st->acked_lone = fine_rto_lone_segment(st);
	st->acked_resent = fine_rto_resent(st, tp);
	if (!st->acked_resent) {
		/* What was sent after the last copy has arrived. */
		st->resent_end = tp->snd_una;
		st->unproven = 0;
	} else if (!dups && (st->backoff || tp->retrans_stamp)) {
		st->lossy = FINE_RTO_LOSS_MEMORY;
		st->suspicion = FINE_RTO_SUSPICION;
	}
	fine_rto_age(st, tp->tcp_mstamp);

	/* Karn's rule keeps the classic backoff until an RTT sample. */
	if (!fine_rto_classic(st))
		st->backoff = 0;
	st->snd_una = tp->snd_una;
	st->restart_ns = tp->tcp_clock_cache;
	st->handed_over = false;
	st->in_host = false;
}

/* An ACK of resent data gives no RTT, but two bounds on it. RACK has timed the
 * latest copy, and @rtt_us, from timestamps, is at most 1 ms too long.
 */
static void fine_rto_bound_rtt(struct fine_rto *st, const struct tcp_sock *tp,
			       s32 rtt_us)
{
	u32 bound_us = max_t(s32, tp->rack.rtt_us, rtt_us - USEC_PER_MSEC);

	/* If a copy drew the ACK, what was timed is an outage. */
	if (st->acked_by_copy)
		return;
	/* This long, it may be one too, or else the path has become very slow.
	 * A flight on the kernel's timer will give an exact sample.
	 */
	if (bound_us >= jiffies_to_usecs(TCP_RTO_MIN))
		st->handed_over = true;
	else
		rto_lower_bound(&st->est, bound_us);
}

void fine_rto_pkts_acked(struct sock *sk, const struct ack_sample *sample)
{
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	s32 rtt_us = sample->rtt_us;

	if (!st)
		return;
	fine_rto_acked(st, tp);

	/* Not before: a first flight is answered promptly, or lost. */
	if (!st->heard && (sample->pkts_acked || tp->sacked_out)) {
		st->heard = true;
		if (fine_rto_peer_holds(st))
			st->peer_holds = FINE_RTO_HOLD_MEMORY;
	}

	if (sample->pkts_acked ? st->acked_resent : fine_rto_resent(st, tp)) {
		fine_rto_bound_rtt(st, tp, rtt_us);
		return;
	}
	if (rtt_us < 0)
		return;

	st->backoff = 0;
	if (!st->peer_holds || !st->acked_lone || fine_rto_classic(st) ||
	    rtt_us <= fine_rto_us(st)) {
		rto_sample(&st->est, rtt_us);
		return;
	}

	/* Held again, unless there are signs of a queue in either direction. */
	st->peer_holds = FINE_RTO_HOLD_MEMORY;
	if (!st->ce_seen && !st->suspicion)
		fine_rto_peer_held(st);
}
EXPORT_SYMBOL_GPL(fine_rto_pkts_acked);

void fine_rto_in_ack_event(struct sock *sk, u32 flags)
{
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 wait_us;

	if (!st)
		return;
	fine_rto_acked(st, tp);

	if (flags & CA_ACK_ECE)
		st->suspicion = FINE_RTO_SUSPICION;
	if (!tp->packets_out)
		return;

	wait_us = fine_rto_quiet_us(st, fine_rto_wait_us(st));
	/* This ACK may be about to start RACK's timer. */
	if (tp->sacked_out && inet_csk(sk)->icsk_ca_state < TCP_CA_Recovery)
		wait_us = min(wait_us, fine_rto_reorder_us(st));
	fine_rto_watch(st, wait_us);
}
EXPORT_SYMBOL_GPL(fine_rto_in_ack_event);

/* The one hook that precedes every kind of send: data, FIN, paced or resent. */
u32 fine_rto_min_tso_segs(struct sock *sk)
{
	struct fine_rto *st = fine_rto_get(sk);

	if (st)
		fine_rto_watch(st, fine_rto_wait_us(st));
	return READ_ONCE(sock_net(sk)->ipv4.sysctl_tcp_min_tso_segs);
}
EXPORT_SYMBOL_GPL(fine_rto_min_tso_segs);

/* Senders behind a congested port have tiny windows and tight timeouts, and
 * cannot afford the whole delay. A steady stream keeps it: its next segment
 * is about to draw the ACK, and a shorter timer would only cost CPU. For the
 * same reason a bulk transfer gets more, until a short segment shows its end.
 */
static u32 fine_rto_ack_delay_us(struct fine_rto *st, const struct tcp_sock *tp)
{
	u32 silence_us = (u32)tp->tcp_mstamp - st->arrived_us;
	u32 delack_us = READ_ONCE(st->net->delack_us);

	st->arrived_us = tp->tcp_mstamp;
	if (tp->ecn_flags & TCP_ECN_DEMAND_CWR)
		st->ce_seen = FINE_RTO_CE_MEMORY;
	else
		st->ce_seen -= !!st->ce_seen;

	if (silence_us >= delack_us)
		st->unsteady = FINE_RTO_STREAM_SEGMENTS;
	else
		st->unsteady -= !!st->unsteady;

	if (tp->rcv_nxt - tp->rcv_wup < inet_csk(st->sk)->icsk_ack.rcv_mss)
		st->bulk = 0;
	else
		st->bulk += st->bulk < FINE_RTO_BULK_SEGMENTS;

	if (st->bulk == FINE_RTO_BULK_SEGMENTS)
		return 4 * delack_us;
	if (st->ce_seen && st->unsteady)
		return DIV_ROUND_UP(delack_us, 4);
	return delack_us;
}

/* This precedes the kernel's decision to delay, so the timer is started on the
 * chance, and finds out when it expires whether an ACK is still owed.
 */
void fine_rto_data_received(struct sock *sk)
{
	u8 pending = inet_csk(sk)->icsk_ack.pending;
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 delay_us;

	if (!st || !READ_ONCE(st->net->enabled))
		return;
	delay_us = fine_rto_ack_delay_us(st, tp);
	if (!delay_us || (pending & ICSK_ACK_NOW))
		return;

	if (!(pending & ICSK_ACK_TIMER) || st->ack_due_ns == FINE_RTO_NEVER)
		st->ack_due_ns = tp->tcp_clock_cache + fine_rto_ns(delay_us);
	fine_rto_wake_by(st, st->ack_due_ns);
}
EXPORT_SYMBOL_GPL(fine_rto_data_received);
