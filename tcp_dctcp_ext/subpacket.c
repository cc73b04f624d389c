// SPDX-License-Identifier: GPL-2.0-only
/*
 * A window below one packet: one packet in flight, and a pause after its ACK.
 */
#include <linux/random.h>

#include "internal.h"

#define DCTCP_GAP_MAX_US	50000

bool dctcp_subpacket_allowed(const struct sock *sk)
{
	return dctcp_ext_settings(sk).subpacket && fine_rto_active(sk);
}

void dctcp_ext_pace(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);

	if (READ_ONCE(sk->sk_pacing_status) == SK_PACING_NONE &&
	    cmpxchg(&sk->sk_pacing_status, SK_PACING_NONE,
		    SK_PACING_NEEDED) == SK_PACING_NONE)
		ca->owns_pacing = true;
}

void dctcp_subpacket_stop(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);

	if (ca->owns_pacing && READ_ONCE(sk->sk_max_pacing_rate) == ~0UL)
		cmpxchg(&sk->sk_pacing_status, SK_PACING_NEEDED,
			SK_PACING_NONE);
	ca->owns_pacing = false;
}

void dctcp_subpacket_acked(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);
	struct tcp_sock *tp = tcp_sk(sk);
	u32 rtt_us = clamp_t(u32, tp->rack.rtt_us ?: tp->srtt_us >> 3, 1, DCTCP_GAP_MAX_US);
	u32 gap_us = min_t(u32, ca->gap_us, DCTCP_GAP_MAX_US);
	u32 age_us = (u32)tp->tcp_mstamp - ca->busy_since_us, step;
	bool timed_out = ca->timed_out;

	ca->timed_out = false;
	if (tp->write_seq == tp->snd_una)
		ca->idle_seq = tp->snd_una;
	if (tp->write_seq - tp->snd_una < TUNE(10, 8) * tp->mss_cache) {
		ca->busy_since_us = tp->tcp_mstamp;
		ca->gap_us = 0;
		return;
	}
	if (tcp_snd_cwnd(tp) > 3) {
		ca->crowded = false;
		ca->gap_us = 0;
		return;
	}
	if (age_us / TUNE(24, 128) < tcp_min_rtt(tp))
		return;
	ca->crowded = true;
	if ((tcp_snd_cwnd(tp) > 1 && !gap_us) || !dctcp_subpacket_allowed(sk)) {
		ca->gap_us = 0;
		return;
	}

	if (ca->ece) {
		ca->streak = 0;
		if (timed_out)
			gap_us += (gap_us + rtt_us) * TUNE(11, 16) / 16;
		gap_us += rtt_us * TUNE(12, 4) / 64 + 1;
	} else {
		step = rtt_us * TUNE(16, 4) / 64 + gap_us * TUNE(13, 4) / 64 + gap_us - (u64)gap_us * rtt_us * 64 / (rtt_us * 64 + gap_us * TUNE(17, 1));
		gap_us -= min(gap_us, step + 1);
		if (ca->streak && rtt_us < tcp_min_rtt(tp) * 3 / 2)
			gap_us /= 2;
		ca->streak = 1;
	}
	gap_us = min(gap_us, age_us / 8);
	if (gap_us && !ca->gap_us)
		dctcp_ext_count(sk, DCTCP_EXT_SUBPACKET_ENTRIES, 1);
	ca->gap_us = gap_us;
	if (!gap_us)
		return;

	dctcp_ext_pace(sk);
	step = gap_us * TUNE(15, 4) / 16;
	gap_us += reciprocal_scale(get_random_u32(), 2 * step) - step;
	tp->tcp_wstamp_ns = max(tp->tcp_wstamp_ns, tp->tcp_clock_cache +
				(u64)gap_us * NSEC_PER_USEC);
}

/* With a window of one, a delayed ACK stops the flow. Linux acknowledges a
 * segment with CWR at once, and the window has indeed been reduced.
 */
void dctcp_subpacket_sending(struct sock *sk)
{
	struct tcp_sock *tp = tcp_sk(sk);

	if (!tcp_ecn_mode_accecn(tp) && dctcp_subpacket_allowed(sk))
		tp->ecn_flags |= TCP_ECN_QUEUE_CWR;
}
