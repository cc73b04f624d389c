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

void dctcp_subpacket_stop(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);

	ca->gap_us = 0;
	if (ca->owns_pacing && READ_ONCE(sk->sk_max_pacing_rate) == ~0UL)
		cmpxchg(&sk->sk_pacing_status, SK_PACING_NEEDED,
			SK_PACING_NONE);
	ca->owns_pacing = false;
}

void dctcp_subpacket_acked(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);
	struct tcp_sock *tp = tcp_sk(sk);
	u32 rtt_us = min_t(u32, tp->rack.rtt_us, DCTCP_GAP_MAX_US);
	u32 waiting = (tp->write_seq - tp->snd_una) / max(tp->mss_cache, 1U);
	u32 gap_us = min_t(u32, ca->gap_us, DCTCP_GAP_MAX_US);
	u32 period_us = gap_us + rtt_us, step;

	if (waiting < TUNE(10, 16) || !dctcp_subpacket_allowed(sk)) {
		dctcp_subpacket_stop(sk);
		return;
	}

	if (ca->ece) {
		ca->streak = 0;
		gap_us += period_us * (inet_csk(sk)->icsk_ca_state == TCP_CA_Loss ? TUNE(11, 64) : TUNE(12, 16)) / 256 + 1;
	} else {
		step = period_us * TUNE(13, 8) / 256 + (u64)period_us * period_us / max(rtt_us, 1U) * TUNE(16, 8) / 4096;
		if (ca->streak > TUNE(14, 2))
			step <<= min_t(u32, ca->streak - TUNE(14, 2), 8);
		ca->streak += ca->streak < U8_MAX;
		gap_us -= min(gap_us, min(step + 1, period_us / 2));
	}
	if (!gap_us) {
		dctcp_subpacket_stop(sk);
		return;
	}
	if (!ca->gap_us)
		dctcp_ext_count(sk, DCTCP_EXT_SUBPACKET_ENTRIES, 1);
	ca->gap_us = gap_us;

	if (cmpxchg(&sk->sk_pacing_status, SK_PACING_NONE,
		    SK_PACING_NEEDED) == SK_PACING_NONE)
		ca->owns_pacing = true;
	if (!ca->ece)
		gap_us -= gap_us * TUNE(17, 0) / 16;
	step = gap_us * TUNE(15, 8) / 16;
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
