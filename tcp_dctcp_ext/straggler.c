// SPDX-License-Identifier: GPL-2.0-only
/*
 * The last flows of an incast.
 *
 * When the others have finished, a flow is left with its share of the window
 * and an idle port, and a packet more each round trip is too slow to fill it.
 * So once the queue that last marked it has drained, it doubles its window each
 * round trip. It gives that growth back at the end of its message: the next
 * begins in a crowd again, where a large window would only be dropped.
 */
#include "internal.h"

/* Up to this window, a packet more each round trip is fast enough. */
#define DCTCP_SMALL_CWND	2

/* A long flow's queue can drain after a cut too, and haste would then be unfair
 * to its neighbours.
 */
static bool dctcp_straggler(const struct sock *sk)
{
	const struct dctcp_ext *ca = inet_csk_ca(sk);
	const struct tcp_sock *tp = tcp_sk(sk);

	return dctcp_queue_drained(tcp_min_rtt(tp), ca->marked_rtt_us,
				   tp->rack.rtt_us) &&
	       tcp_snd_cwnd(tp) > DCTCP_SMALL_CWND && tcp_send_head(sk) &&
	       !dctcp_subpacket_long(sk);
}

/* For an unmarked ACK. Returns false to leave growth to Reno. */
bool dctcp_straggler_grow(struct sock *sk, u32 acked)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);
	struct tcp_sock *tp = tcp_sk(sk);

	if (!dctcp_straggler(sk) || tcp_in_slow_start(tp) ||
	    !tcp_is_cwnd_limited(sk) || !dctcp_ext_settings(sk).subpacket)
		return false;

	if (!ca->reno_cwnd)
		ca->reno_cwnd = tcp_snd_cwnd(tp);
	tcp_cong_avoid_ai(tp, 1, acked);
	return true;
}

void dctcp_straggler_end_window(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);

	ca->window_marked = !!ca->bytes_marked;

	/* A flow that goes on sending comes to own what it took early. */
	if (ca->reno_cwnd && ++ca->reno_cwnd > tcp_snd_cwnd(tcp_sk(sk)))
		ca->reno_cwnd = 0;
}

/* For each ACK of new data. */
void dctcp_straggler_acked(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);
	struct tcp_sock *tp = tcp_sk(sk);

	/* Marks in two windows running show a crowd, not a passing burst. */
	if (ca->ece && ca->window_marked) {
		u32 rtt_us = tp->rack.rtt_us;

		ca->marked_rtt_us =
			dctcp_queue_shows(tcp_min_rtt(tp), rtt_us) ? rtt_us : 0;
	}
	if (!ca->reno_cwnd || tp->snd_una != tp->write_seq)
		return;

	tp->snd_cwnd_cnt = 0;
	tcp_snd_cwnd_set(tp, min(tcp_snd_cwnd(tp), ca->reno_cwnd));
	tp->snd_ssthresh = min(tp->snd_ssthresh, max(ca->reno_cwnd, 2U));
	ca->reno_cwnd = 0;
}
