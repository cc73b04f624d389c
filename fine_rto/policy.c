// SPDX-License-Identifier: GPL-2.0-only
/* How long to wait and what to do then, for both values of "backoff". */
#include "internal.h"

/* With nothing left to send, an ACK of new data does not restart the whole
 * wait. It allows 1/4 of the wait, or 8 minimum RTTs if that is longer, which
 * is enough for the next ACK to come.
 */
#define FINE_RTO_RESTART_DIV	4
#define FINE_RTO_RESTART_RTTS	8

/* Probes ignore the congestion window, so their number is limited. Four outlast
 * a stall of a dozen RTOs.
 */
#define FINE_RTO_MAX_PROBES	4

/* Routing takes up to this long to avoid a link that has failed. */
#define FINE_RTO_REROUTE_US	50000

/* The longest wait between retries meanwhile. With jitter, it is still below
 * the 5 ms to which stock TCP's timeout can usefully be tuned.
 */
#define FINE_RTO_REROUTE_WAIT_US 3000U

/* The kernel sends a tail loss probe no sooner than this. */
#define FINE_RTO_STOCK_PROBE_US	1000U

/* The RTO in force, before backoff and jitter. /proc calls this without the
 * socket lock.
 */
u32 fine_rto_us(const struct fine_rto *st)
{
	u32 rto_us;

	if (fine_rto_classic(st))
		rto_us = rto_classic_us(&st->est);
	else if (st->mode == FINE_RTO_LOSSY)
		rto_us = rto_lossy_us(fine_rto_max_rtt_us(st));
	else
		rto_us = rto_lossless_us(fine_rto_max_rtt_us(st));
	return clamp(rto_us, READ_ONCE(st->net->min_us), RTO_MAX_US);
}

/* May the silence be a link failure that routing is about to repair? A first
 * flight is more likely to be in a deep queue.
 */
static bool fine_rto_awaits_reroute(const struct fine_rto *st)
{
	return st->mode != FINE_RTO_COLD && st->backoff < RTO_FAST_TRIES &&
	       st->silence_us < FINE_RTO_REROUTE_US;
}

/* The wait after an unanswered retry. Expect the loss to need as many tries as
 * a recent one to this address did. Stay closer during a reroute, because
 * doubling could wait long past its end.
 */
static u32 fine_rto_retry_us(const struct fine_rto *st, u32 rto_us)
{
	u32 wait_us = rto_retry_us(rto_us, st->silence_us, st->backoff,
				   fine_rto_dest_tries(st));

	if (!fine_rto_awaits_reroute(st))
		return wait_us;
	wait_us = min3(wait_us, st->silence_us / 2, FINE_RTO_REROUTE_WAIT_US);
	return max(wait_us, rto_us);
}

/* How long after its last transmission the oldest packet is overdue. */
u32 fine_rto_wait_us(const struct fine_rto *st)
{
	u32 wait_us = fine_rto_us(st);

	sock_owned_by_me(st->sk);
	if (fine_rto_classic(st))
		wait_us = rto_doubled_us(wait_us, st->backoff);
	else if (st->backoff)
		wait_us = fine_rto_retry_us(st, wait_us);
	return rto_jittered_us(wait_us, READ_ONCE(st->net->jitter_pct),
			       st->rand);
}

/* When the oldest packet, sent at @sent_ns, is overdue. An ACK of new data
 * normally restarts the wait. For the end of a message that would mean waiting
 * out a full queue twice, so there the wait counts from @sent_ns (RFC 7765).
 */
u64 fine_rto_due_ns(const struct fine_rto *st, u64 sent_ns, u32 wait_us)
{
	u64 restart_us = wait_us;

	sock_owned_by_me(st->sk);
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

/* Should a timeout send a tail loss probe, rather than mark the overdue packets
 * lost? A probe leaves the window alone, and wastes nothing if it is new data.
 * Once a loss is known, it would only cost a round trip. A first flight
 * retransmits its tail as a probe only once, because in an incast it is the
 * flight most likely to be lost whole.
 */
bool fine_rto_should_probe(const struct fine_rto *st)
{
	sock_owned_by_me(st->sk);
	if (fine_rto_classic(st) || st->mode == FINE_RTO_LOSSY ||
	    tcp_sk(st->sk)->sacked_out || st->backoff >= FINE_RTO_MAX_PROBES ||
	    inet_csk(st->sk)->icsk_ca_state >= TCP_CA_Recovery)
		return false;
	return st->mode != FINE_RTO_COLD || !st->maybe_spurious;
}

/* Cache how soon after a send the timer must run, so that the hooks need not
 * compute the wait for each packet. With backoff=classic it must also run in
 * time to cancel the kernel's tail loss probe.
 */
void fine_rto_update_check_us(struct fine_rto *st)
{
	sock_owned_by_me(st->sk);
	st->check_us = fine_rto_wait_us(st);
	if (fine_rto_classic(st))
		st->check_us = min(st->check_us, FINE_RTO_STOCK_PROBE_US);
}
