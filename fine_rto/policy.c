// SPDX-License-Identifier: GPL-2.0-only
/* How long to wait and what to do then, for both values of "backoff". */
#include "internal.h"

/* Progress gives the end of a message only this part of a new wait, or else
 * this many round trips of the empty path, which cover the next ACK.
 */
#define FINE_RTO_RESTART_DIV	4
#define FINE_RTO_RESTART_RTTS	8

/* Probes go beyond the window. This many outlast a stall of a dozen RTOs. */
#define FINE_RTO_MOST_PROBES	4

/* Routing takes up to this long to avoid a link that has failed. */
#define FINE_RTO_REROUTE_US	50000

/* The kernel sends a tail loss probe no sooner than this. */
#define FINE_RTO_STOCK_PROBE_US	1000U

/* The RTO in force, before backoff and jitter. */
u32 fine_rto_us(const struct fine_rto *st)
{
	u32 rto_us;

	if (fine_rto_classic(st))
		rto_us = rto_classic_us(&st->est);
	else if (st->mode == FINE_RTO_LOSSY)
		rto_us = rto_lossy_us(fine_rto_longest_us(st));
	else
		rto_us = rto_lossless_us(fine_rto_longest_us(st));
	return clamp(rto_us, READ_ONCE(st->net->min_us), RTO_MAX_US);
}

/* Doubling could sleep long beyond a reroute, so until then it is as if a loss
 * had taken one try. A first flight is more likely to be in a deep queue.
 */
static u32 fine_rto_usual_tries(const struct fine_rto *st)
{
	return fine_rto_dest_tries(st) ?: st->mode != FINE_RTO_COLD &&
					  st->silence_us < FINE_RTO_REROUTE_US;
}

/* How long after its last transmission the oldest packet is overdue. */
u32 fine_rto_wait_us(const struct fine_rto *st)
{
	u32 wait_us = fine_rto_us(st);

	if (fine_rto_classic(st))
		wait_us = rto_doubled_us(wait_us, st->backoff);
	else if (st->backoff)
		wait_us = rto_retry_us(wait_us, st->silence_us, st->backoff,
				       fine_rto_usual_tries(st));
	return rto_jittered_us(wait_us, READ_ONCE(st->net->jitter_pct),
			       st->rand);
}

/* When the oldest packet, sent at @sent_ns, is overdue. Progress starts the
 * wait again, but the end of a message would then wait out a full queue twice
 * (RFC 7765).
 */
u64 fine_rto_due_ns(const struct fine_rto *st, u64 sent_ns, u32 wait_us)
{
	u64 restart_us = wait_us;

	if (fine_rto_classic(st) || st->backoff)
		return max(sent_ns, st->restart_ns) + fine_rto_ns(wait_us);
	if (!tcp_send_head(st->sk)) {
		restart_us = tcp_min_rtt(tcp_sk(st->sk));
		restart_us = clamp_t(u64, restart_us * FINE_RTO_RESTART_RTTS,
				     wait_us / FINE_RTO_RESTART_DIV, wait_us);
	}
	return max(sent_ns + fine_rto_ns(wait_us + fine_rto_peer_delay_us(st)),
		   st->restart_ns + fine_rto_ns(restart_us));
}

/* Whether to send a probe, rather than declare the overdue packets lost. A
 * probe leaves the window alone, and one of new data wastes nothing at all.
 * Where something is known to be lost it would only cost a round trip. A first
 * flight is at its worst in an incast, so it resends its tail just once.
 */
bool fine_rto_probes(const struct fine_rto *st)
{
	if (fine_rto_classic(st) || st->mode == FINE_RTO_LOSSY ||
	    tcp_sk(st->sk)->sacked_out || st->backoff >= FINE_RTO_MOST_PROBES ||
	    inet_csk(st->sk)->icsk_ca_state >= TCP_CA_Recovery)
		return false;
	return st->mode != FINE_RTO_COLD || !st->unproven;
}

/* The hooks start the timer from this, and need not work out the wait. The
 * classic timer must look in time to stop the kernel's tail loss probe.
 */
void fine_rto_update_watch(struct fine_rto *st)
{
	st->watch_us = fine_rto_wait_us(st);
	if (fine_rto_classic(st))
		st->watch_us = min(st->watch_us, FINE_RTO_STOCK_PROBE_US);
}
