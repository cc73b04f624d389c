// SPDX-License-Identifier: GPL-2.0-only
/*
 * Borrowing TCP's pacing, and giving it back.
 *
 * Pacing costs timers and small GSO packets, so it is on for two things only.
 * One is the pause of a window below one packet. The other is a long path with
 * a shallow port, as a loss or a mark without delay shows. Bursts alone fill
 * such a port, and would hold the window far below what the link can carry.
 */
#include "internal.h"

/* A paced flow sends at most this much of its round trip in one burst. */
#define DCTCP_BURST_US		32
/* Over a path of fewer than four such bursts, spreading them gains nothing. */
#define DCTCP_LONG_PATH_US	(4 * DCTCP_BURST_US)

/* The least RTT is all ones until some packet has been timed. */
static bool dctcp_pacing_long_path(const struct tcp_sock *tp)
{
	return tcp_min_rtt(tp) > DCTCP_LONG_PATH_US && tcp_min_rtt(tp) != ~0U;
}

static void dctcp_pacing_start(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);

	if (READ_ONCE(sk->sk_pacing_status) == SK_PACING_NONE &&
	    cmpxchg(&sk->sk_pacing_status, SK_PACING_NONE,
		    SK_PACING_NEEDED) == SK_PACING_NONE)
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

	/* SO_MAX_PACING_RATE may have come to rely on it meanwhile. */
	if (ca->owns_pacing && READ_ONCE(sk->sk_max_pacing_rate) == ~0UL)
		cmpxchg(&sk->sk_pacing_status, SK_PACING_NEEDED,
			SK_PACING_NONE);
	ca->owns_pacing = false;

	sk->sk_gso_max_segs = dctcp_pacing_device_segs(sk);
	ca->burst_segs = 0;
}

/* Send nothing for @pause_us from now. */
void dctcp_pacing_pause(struct sock *sk, u32 pause_us)
{
	struct tcp_sock *tp = tcp_sk(sk);

	dctcp_pacing_start(sk);
	tp->tcp_wstamp_ns = max(tp->tcp_wstamp_ns, tp->tcp_clock_cache +
				(u64)pause_us * NSEC_PER_USEC);
}

/* sch_fq would hold the ACK of arriving data until the pause was over. Giving
 * up the pause is the lesser harm.
 */
void dctcp_pacing_data_received(struct sock *sk)
{
	const struct dctcp_ext *ca = inet_csk_ca(sk);
	struct tcp_sock *tp = tcp_sk(sk);

	if (ca->gap_us && READ_ONCE(sk->sk_pacing_status) == SK_PACING_FQ)
		tp->tcp_wstamp_ns = tp->tcp_clock_cache;
}

/* Before each send. The rate is reckoned from the least RTT, so it only spreads
 * a window out and never holds one back. The kernel's own comes from srtt,
 * which each ACK of a retransmission pulls towards a millisecond.
 */
void dctcp_pacing_sending(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 rtt_us = max(tcp_min_rtt(tp), 1U);
	u64 cwnd, rate;

	if (!ca->gap_us && !(ca->shallow && dctcp_pacing_long_path(tp))) {
		if (unlikely(ca->owns_pacing || ca->burst_segs))
			dctcp_pacing_stop(sk);
		return;
	}

	cwnd = max(tcp_snd_cwnd(tp), tp->packets_out);
	rate = div_u64(cwnd * tp->mss_cache * USEC_PER_SEC, rtt_us);
	rate += tcp_in_slow_start(tp) ? rate : rate / 8;
	WRITE_ONCE(sk->sk_pacing_rate,
		   min_t(u64, rate, READ_ONCE(sk->sk_max_pacing_rate)));
	dctcp_pacing_start(sk);

	/* No hook can bound a GSO packet from above, but this field does. */
	ca->device_segs = dctcp_pacing_device_segs(sk);
	ca->burst_segs = min_t(u64, ca->device_segs,
			       max(div_u64(cwnd * DCTCP_BURST_US, rtt_us),
				   2ULL));
	sk->sk_gso_max_segs = ca->burst_segs;
}
