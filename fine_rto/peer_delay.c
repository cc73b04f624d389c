// SPDX-License-Identifier: GPL-2.0-only
/*
 * A peer's delayed ACKs, which look like losses.
 *
 * A stock receiver may sit on an ACK for 40 ms. It answers a duplicate at once,
 * so the first retransmission shows that it does. From then on the ACKs that it
 * may delay are timed apart from the path, and get half as long again as the
 * slowest of them lately took. A segment that is really lost waits that long.
 */
#include "internal.h"

/* What Linux delays an ACK by, on a path shorter than that. */
#define FINE_RTO_STOCK_DELAY_US		40000U

/* A delay is remembered for this many ACKs: twice the 16 that Linux sends at
 * once after a duplicate, however much it delays the others.
 */
#define FINE_RTO_DELAY_ACKS		32

/* An ACK within this of the least RTT met neither a queue nor a timer. It is
 * two thirds of the default delack_us.
 */
#define FINE_RTO_AT_ONCE_US		100

/* Is a single segment all there is, so that no second will draw the ACK? */
static bool fine_rto_lone_segment(const struct fine_rto *st)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	return tp->write_seq - st->snd_una <= tp->mss_cache;
}

/* A receiver that falls behind delays every ACK until its program reads. */
static bool fine_rto_slow_reader(const struct fine_rto *st)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	return tp->snd_wnd <= tp->max_window / 2;
}

/* Every Linux delays the ACK of this, in the hope of a FIN of its own. */
static bool fine_rto_bare_fin(const struct fine_rto *st)
{
	return tcp_sk(st->sk)->write_seq - st->snd_una == 1 &&
	       (BIT(st->sk->sk_state) & (TCPF_FIN_WAIT1 | TCPF_CLOSING));
}

static bool fine_rto_at_once(const struct fine_rto *st, u32 rtt_us)
{
	return rtt_us < (u64)tcp_min_rtt(tcp_sk(st->sk)) + FINE_RTO_AT_ONCE_US;
}

/* How much longer to wait for the ACK of the current flight. Congestion makes a
 * loss the better guess, unless the peer's program is what holds the flow up.
 */
u32 fine_rto_peer_delay_us(const struct fine_rto *st)
{
	u32 delay_us = st->delay_us;

	if (!fine_rto_slow_reader(st) &&
	    (!fine_rto_lone_segment(st) || fine_rto_congested(st)))
		return 0;
	if (st->delay_guessed || fine_rto_bare_fin(st))
		delay_us = max(delay_us, FINE_RTO_STOCK_DELAY_US);
	return delay_us + delay_us / 2;
}

/* Without D-SACK, did our one retransmission draw this ACK as a duplicate? A
 * peer that delays would have delayed the ACK of new data too. One that has
 * SACK nearly always has D-SACK, so there the first time counts as a loss.
 */
bool fine_rto_peer_was_prodded(const struct fine_rto *st)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);
	bool again = st->mode == FINE_RTO_LOSSY || st->delay_us;

	return (tcp_is_reno(tp) || again) && !tp->dsack_dups &&
	       st->mode != FINE_RTO_COLD &&
	       st->backoff == 1 && fine_rto_lone_segment(st) &&
	       st->silence_us < FINE_RTO_STOCK_DELAY_US &&
	       fine_rto_at_once(st, fine_rto_since_fired_us(st));
}

/* The data had arrived, but it took a retransmission to draw the ACK. Without a
 * D-SACK that is only likely, and the wait merely doubles.
 */
void fine_rto_peer_prodded(struct fine_rto *st)
{
	fine_rto_count(st->net, FINE_RTO_PEER_DELAYS, 1);
	st->delay_guessed = tcp_sk(st->sk)->dsack_dups;
	st->delay_us = max(st->delay_us, st->silence_us);
	st->delay_age = 0;
	if (!st->delay_guessed)
		fine_rto_on_late_ack(st);
}

static void fine_rto_set_peer_delay(struct fine_rto *st, u32 delay_us)
{
	st->delay_us = min(delay_us, RTO_MAX_US);
	st->delay_guessed = false;
	st->delay_age = 0;
	fine_rto_dest_set_delay(st);
}

/* Take in an RTT sample. Returns true if it timed the peer, not the path. */
bool fine_rto_peer_timed(struct fine_rto *st, u32 rtt_us)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);
	bool slow_reader = fine_rto_slow_reader(st);
	bool late = rtt_us > fine_rto_us(st);

	/* A single segment's own ACK, neither at once nor late. Either the peer
	 * now has a timer like ours, or there is a queue that may drop the
	 * next.
	 */
	if (!late && !slow_reader && !fine_rto_at_once(st, rtt_us) &&
	    tp->snd_una - st->snd_una <= tp->mss_cache &&
	    tp->data_segs_in == st->sent_segs_in) {
		fine_rto_set_peer_delay(st, 0);
		return false;
	}
	if (!slow_reader && !fine_rto_lone_segment(st))
		return false;

	if (late && (st->delay_guessed || rtt_us > st->delay_us / 2))
		fine_rto_set_peer_delay(st, max(st->delay_us, rtt_us));
	else if (++st->delay_age == FINE_RTO_DELAY_ACKS)
		fine_rto_set_peer_delay(st, late ? rtt_us : 0);
	return late;
}
