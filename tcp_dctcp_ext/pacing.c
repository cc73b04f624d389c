// SPDX-License-Identifier: GPL-2.0-only
/*
 * Borrowing TCP's pacing, and giving it back.
 *
 * Pacing costs timers and small GSO packets, so it is on only for the pause of
 * a window below one packet, and where bursts would hold the window far below
 * what the link can carry. That is on a long path with a shallow port, as a
 * loss or a mark without delay shows, and where ACKs come in batches.
 */
#include "internal.h"

/* A paced flow sends at most this much of its round trip in one burst. */
#define DCTCP_BURST_US		32
/* Over a path of fewer than four such bursts, spreading them gains nothing. */
#define DCTCP_LONG_PATH_US	(4 * DCTCP_BURST_US)

/* A burst is a pair at least, which a receiver acknowledges at once. */
#define DCTCP_LEAST_BURST	2
/* The rate is higher by this part, or twice as high in slow start. */
#define DCTCP_HEADROOM_DIV	8

/* ACKs come in batches if the longest RTT of a window is twice its least, in
 * two windows of nine. Cards delay an interrupt for no longer than this.
 */
#define DCTCP_BATCH_MAX_US	500U

/* The one meaning of "long path". Its RTT is all ones until it is timed. */
bool dctcp_long_path(const struct sock *sk)
{
	return dctcp_path_us(sk) > DCTCP_LONG_PATH_US &&
	       dctcp_path_us(sk) != ~0U;
}

static bool dctcp_pacing_spreads(const struct sock *sk)
{
	const struct dctcp_ext *ca = inet_csk_ca(sk);

	return (ca->shallow && dctcp_long_path(sk)) || ca->batch_us;
}

/* Once a round trip. A crowd's queue also makes RTTs uneven, but briefly. */
void dctcp_pacing_window_ended(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);
	bool uneven = ca->most_rtt_us / 2 > ca->least_rtt_us &&
		      ca->floor == DCTCP_FLOOR_MAX;

	if (uneven && ca->uneven)
		ca->batch_us = min(ca->most_rtt_us, DCTCP_BATCH_MAX_US);
	ca->uneven = ca->uneven << 1 | uneven;
	if (!ca->uneven)
		ca->batch_us = 0;
	ca->shallow -= !!ca->shallow;
}

static void dctcp_pacing_start(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);

	if (tcp_priv_pacing_on(sk))
		ca->owns_pacing = true;
}

/* The limit that the device set, which a new route may have written again. */
static u16 dctcp_pacing_device_segs(const struct sock *sk)
{
	const struct dctcp_ext *ca = inet_csk_ca(sk);

	if (ca->burst_segs && ca->burst_segs == sk->sk_gso_max_segs)
		return max(ca->device_segs, ca->burst_segs);
	return sk->sk_gso_max_segs;
}

void dctcp_pacing_stop(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);

	if (ca->owns_pacing)
		tcp_priv_pacing_off(sk);
	ca->owns_pacing = false;

	tcp_priv_set_burst(sk, dctcp_pacing_device_segs(sk));
	ca->burst_segs = 0;
}

/* Send nothing for @pause_us from now. */
void dctcp_pacing_pause(struct sock *sk, u32 pause_us)
{
	const struct tcp_sock *tp = tcp_sk(sk);
	u64 end_ns = tp->tcp_clock_cache + (u64)pause_us * NSEC_PER_USEC;

	dctcp_pacing_start(sk);
	tcp_priv_set_departure(sk, max(tp->tcp_wstamp_ns, end_ns));
}

/* sch_fq would hold the ACK of arriving data until the pause was over. Giving
 * up the pause is the lesser harm.
 */
void dctcp_pacing_data_received(struct sock *sk)
{
	const struct dctcp_ext *ca = inet_csk_ca(sk);

	if (ca->mode == DCTCP_PAUSING &&
	    READ_ONCE(sk->sk_pacing_status) == SK_PACING_FQ)
		tcp_priv_set_departure(sk, tcp_sk(sk)->tcp_clock_cache);
}

/* Before each send. The rate is reckoned from the least RTT, so it only spreads
 * a window out and never holds one back. The kernel's own comes from srtt,
 * which each ACK of a retransmission pulls towards a millisecond.
 */
void dctcp_pacing_sending(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 rtt_us = max3(dctcp_path_us(sk), (u32)ca->batch_us, 1U);
	u64 cwnd, rate;

	if (ca->mode != DCTCP_PAUSING && !dctcp_pacing_spreads(sk)) {
		if (unlikely(ca->owns_pacing || ca->burst_segs))
			dctcp_pacing_stop(sk);
		return;
	}

	cwnd = max(tcp_snd_cwnd(tp), tp->packets_out);
	rate = div_u64(cwnd * tp->mss_cache * USEC_PER_SEC, rtt_us);
	rate += tcp_in_slow_start(tp) ? rate : rate / DCTCP_HEADROOM_DIV;
	tcp_priv_set_pacing_rate(sk, rate);
	dctcp_pacing_start(sk);

	ca->device_segs = dctcp_pacing_device_segs(sk);
	ca->burst_segs = min_t(u64, ca->device_segs,
			       max(div_u64(cwnd * DCTCP_BURST_US, rtt_us),
				   (u64)DCTCP_LEAST_BURST));
	tcp_priv_set_burst(sk, ca->burst_segs);
}
