// SPDX-License-Identifier: GPL-2.0-only
/*
 * Windows below the two packets at which DCTCP normally stops.
 *
 * Two packets a flow overflow a port that enough flows share. A flow counts as
 * "crowded" after timeouts, or when it is long and its window is still tiny.
 * Marks may then cut its window to one, and further marks make a long flow
 * pause after each ACK, for a window of rtt / (rtt + gap) packets.
 *
 * Short transfers never pause. The slowest flow ends an incast, and a flow that
 * paused would still be asleep when the others had left the port idle.
 */
#include <linux/random.h>

#include "internal.h"

/* A flow is long when it has had this many packets left to send for this many
 * round trips of the empty path.
 */
#define DCTCP_LONG_PACKETS	8
#define DCTCP_LONG_RTTS		128

/* A pause is at most this fraction of the time that the flow has been busy.
 * That bounds what it can add to a transfer, and keeps together the flows that
 * start together, whichever of them were unlucky at first.
 */
#define DCTCP_GAP_AGE_DIV	16

/* Each timeout keeps a flow crowded for a few more windows. One alone is bad
 * luck, which must not leave it at half the window of its neighbours.
 */
#define DCTCP_TIMEOUT_WINDOWS	4
#define DCTCP_CROWDED_WINDOWS	32
/* A flow that grows this far is no longer crowded. */
#define DCTCP_ROOMY_CWND	4

/* One packet in flight draws no duplicate ACK, so it needs the fine timer. */
static bool dctcp_subpacket_allowed(const struct sock *sk)
{
	return dctcp_ext_settings(sk).subpacket && fine_rto_active(sk);
}

bool dctcp_subpacket_long(const struct sock *sk)
{
	const struct dctcp_ext *ca = inet_csk_ca(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 age_us = (u32)tp->tcp_mstamp - ca->busy_since_us;

	return ca->busy && age_us / DCTCP_LONG_RTTS >= tcp_min_rtt(tp);
}

bool dctcp_subpacket_crowded(const struct sock *sk)
{
	const struct dctcp_ext *ca = inet_csk_ca(sk);

	return ca->crowded && dctcp_subpacket_allowed(sk);
}

void dctcp_subpacket_timed_out(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);

	ca->crowded = min(ca->crowded + DCTCP_TIMEOUT_WINDOWS,
			  DCTCP_CROWDED_WINDOWS);
	ca->timed_out = true;
}

/* Returns the gap that an ACK leads to, for a long flow at its least window. */
static u32 dctcp_subpacket_steer(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 rtt_us = tp->rack.rtt_us ?: tp->srtt_us >> 3;
	bool was_unmarked = ca->unmarked;

	ca->unmarked = !ca->ece;
	if (ca->ece)
		return dctcp_longer_gap(ca->gap_us, rtt_us, ca->timed_out);
	return dctcp_shorter_gap(ca->gap_us, rtt_us,
				 was_unmarked &&
				 rtt_us / 3 < tcp_min_rtt(tp) / 2);
}

static u32 dctcp_subpacket_next_gap(struct sock *sk)
{
	struct dctcp_ext *ca = inet_csk_ca(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 now_us = tp->tcp_mstamp;
	bool was_busy = ca->busy;
	u32 age_us;

	ca->busy = tp->write_seq - tp->snd_una >=
		   DCTCP_LONG_PACKETS * tp->mss_cache;
	if (!ca->busy)
		return 0;

	/* Saturate the age, so that it cannot wrap. */
	age_us = was_busy ? min(now_us - ca->busy_since_us, U32_MAX / 2) : 0;
	ca->busy_since_us = now_us - age_us;

	if (tcp_snd_cwnd(tp) >= DCTCP_ROOMY_CWND) {
		ca->crowded = 0;
		return 0;
	}
	if (!dctcp_subpacket_long(sk) && !ca->gap_us)
		return 0;

	ca->crowded = DCTCP_CROWDED_WINDOWS;
	if ((tcp_snd_cwnd(tp) > 1 && !ca->gap_us) ||
	    !dctcp_subpacket_allowed(sk))
		return 0;
	return min(dctcp_subpacket_steer(sk), age_us / DCTCP_GAP_AGE_DIV);
}

/* For each ACK of new data. */
void dctcp_subpacket_acked(struct sock *sk)
{
	u32 gap_us = dctcp_subpacket_next_gap(sk);
	struct dctcp_ext *ca = inet_csk_ca(sk);

	if (gap_us && !ca->gap_us)
		dctcp_ext_count(sk, DCTCP_EXT_SUBPACKET_ENTRIES, 1);
	ca->gap_us = gap_us;
	ca->timed_out = false;

	/* Vary the pause by a quarter either way, to keep flows out of step. */
	if (gap_us)
		dctcp_pacing_pause(sk, gap_us - gap_us / 4 +
				       reciprocal_scale(get_random_u32(),
							gap_us / 2));
}

/* With a window of one, a delayed ACK stops the flow. Linux acknowledges a
 * segment with CWR at once, and the window has indeed been reduced.
 */
void dctcp_subpacket_sending(struct sock *sk)
{
	struct tcp_sock *tp = tcp_sk(sk);

	if (tcp_snd_cwnd(tp) == 1 && !tcp_ecn_mode_accecn(tp) &&
	    dctcp_subpacket_allowed(sk))
		tp->ecn_flags |= TCP_ECN_QUEUE_CWR;
}
