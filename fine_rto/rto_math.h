/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How long to wait for an ACK. Pure arithmetic: no socket and no clock.
 *
 * classic, after Vasudevan et al., SIGCOMM 2009:
 *
 *	RTO  = srtt + 4 rttvar
 *	wait = RTO 2^backoff
 *
 * gentle, where rtt is the longest that the path has lately shown:
 *
 *	RTO  = 9/8 rtt					after a loss
 *	RTO  = max(9/8 rtt, min(12 rtt, 1 ms))		before one
 *	wait = max(RTO, silence / (n + 1))		from the fourth try
 *
 * where n is the most tries that a loss has lately taken, up to 9.
 *
 * In both, min_us is the RTO's floor and jitter lengthens the wait.
 */
#ifndef FINE_RTO_MATH_H
#define FINE_RTO_MATH_H

#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/types.h>

/* Samples and waits saturate here, at 134 s: beyond the kernel's longest RTO,
 * and low enough that 16 times as much fits in 32 bits.
 */
#define RTO_MAX_US		0x8000000U

/* A maximum sinks by this part of the way to what a flight saw, at most once in
 * its own length. It then outlasts the calm between one full queue or stall and
 * the next. The limit on that length ends a very long one within a second.
 */
#define RTO_DECAY_DIV		16
#define RTO_DECAY_US		4000U

/* An RTT that only one flight has shown counts for at most this many peaks. */
#define RTO_SPIKE_FACTOR	16

/* Until this flight the peak is not known, and any RTT counts in full. */
#define RTO_YOUNG_FLIGHTS	6

/* The RTO is longer than the longest RTT by this part. Much more would leave
 * the link idle, and less would send duplicates through it.
 */
#define RTO_MARGIN_DIV		8

/* Until a loss shows the queue's depth, the guess is a dozen round trips. The
 * limit keeps it ahead of the kernel's timer at its best, at HZ=1000.
 */
#define RTO_GUESS_RTTS		12
#define RTO_GUESS_US		1000U

/* This many tries need no evidence of congestion to come an RTO apart. */
#define RTO_FREE_TRIES		3

/* With evidence, up to this many come after a part of the silence so far. The
 * last flow ends an incast, and doubling would leave it asleep by an idle link.
 * The limit keeps a dead path under 50 packets.
 */
#define RTO_CLOSE_TRIES		32U
#define RTO_CLOSE_DIV		10U

/* One stall can delay two flights in a row. So an RTT becomes the peak only
 * when a flight before those has shown as much.
 */
struct rto_estimator {
	u32 srtt_x8;	/* smoothed RTT in 1/8 us; 0 before the first sample */
	u32 rttvar_x4;	/* its mean deviation in 1/4 us */
	u32 flight_us;	/* longest RTT of the current flight, or 0 */
	u32 last_us;	/* the same of the one before, or the handshake's */
	u32 older_us;	/* decaying maximum of the flights before that */
	u32 peak_us;	/* decaying maximum of what two have agreed on */
	u32 sunk_at_us;	/* when those two last sank */
	u8 flights;	/* that have ended, up to RTO_YOUNG_FLIGHTS */
};

/* Note that some packet took at least @rtt_us to be acknowledged. */
static inline void rto_observe(struct rto_estimator *est, u32 rtt_us)
{
	est->flight_us = max(est->flight_us, min(rtt_us, RTO_MAX_US));
}

/* The same for a packet of the flight that has just ended. */
static inline void rto_observe_late(struct rto_estimator *est, u32 rtt_us)
{
	est->last_us = max(est->last_us, min(rtt_us, RTO_MAX_US));
}

/* Take in an exact RTT, with the gains of RFC 6298. */
static inline void rto_sample(struct rto_estimator *est, u32 rtt_us)
{
	u32 srtt_us = est->srtt_x8 / 8;

	rtt_us = clamp(rtt_us, 1U, RTO_MAX_US);
	if (est->srtt_x8) {
		est->rttvar_x4 -= est->rttvar_x4 / 4;
		est->rttvar_x4 += max(rtt_us, srtt_us) - min(rtt_us, srtt_us);
		est->srtt_x8 += rtt_us - srtt_us;
	} else {
		est->rttvar_x4 = 2 * rtt_us;
		est->srtt_x8 = 8 * rtt_us;
	}
	rto_observe(est, rtt_us);
}

/* The handshake's RTT serves only until a flight has been timed. */
static inline void rto_start(struct rto_estimator *est, u32 rtt_us)
{
	rto_sample(est, rtt_us);
	est->last_us = est->flight_us;
	est->flight_us = 0;
}

static inline u32 rto_decayed_us(u32 most_us, u32 rtt_us, bool sink)
{
	if (rtt_us >= most_us || !sink)
		return max(rtt_us, most_us);
	return most_us - (most_us - rtt_us) / RTO_DECAY_DIV;
}

/* Returns whether that flight's RTT was a spike, too long to count in full. */
static inline bool rto_end_flight(struct rto_estimator *est, u32 now_us)
{
	u32 calm_us = now_us - est->sunk_at_us;
	bool sink = calm_us >= min(est->older_us, RTO_DECAY_US);
	bool young = est->flights < RTO_YOUNG_FLIGHTS;

	if (!est->flight_us)
		return false;
	if (sink)
		est->sunk_at_us = now_us;
	est->peak_us = rto_decayed_us(est->peak_us,
				      min(est->flight_us, est->older_us), sink);
	if (est->flights)
		est->older_us = rto_decayed_us(est->older_us, est->last_us,
					       sink);
	est->flights += young;
	est->last_us = est->flight_us;
	est->flight_us = 0;
	return !young && est->last_us / RTO_SPIKE_FACTOR > est->peak_us;
}

/* The longest RTT to expect, or 0 if nothing has been timed. Where nothing is
 * being lost it costs little to believe a spike, so only a @wary flow limits
 * it.
 */
static inline u32 rto_longest_us(const struct rto_estimator *est, bool wary)
{
	u32 recent_us = max(est->flight_us, est->last_us);

	if (est->flights < RTO_YOUNG_FLIGHTS)
		return max(recent_us, est->older_us);
	if (wary)
		recent_us = min(recent_us, RTO_SPIKE_FACTOR * est->peak_us);
	return max(recent_us, est->peak_us);
}

static inline u32 rto_classic_us(const struct rto_estimator *est)
{
	return est->srtt_x8 / 8 + est->rttvar_x4;
}

static inline u32 rto_doubled_us(u32 rto_us, u32 times)
{
	return min_t(u64, (u64)rto_us << min(times, 31U), RTO_MAX_US);
}

static inline u32 rto_lossy_us(u32 rtt_us)
{
	return rtt_us + rtt_us / RTO_MARGIN_DIV;
}

static inline u32 rto_lossless_us(u32 rtt_us)
{
	return max(rto_lossy_us(rtt_us),
		   min(RTO_GUESS_RTTS * rtt_us, RTO_GUESS_US));
}

/* The wait after @tries that have together taken @silence_us, if the repair of
 * a loss has lately taken up to @usual tries.
 */
static inline u32 rto_retry_us(u32 rto_us, u32 silence_us, u32 tries, u32 usual)
{
	if (tries < RTO_FREE_TRIES)
		return rto_us;
	if (tries >= RTO_CLOSE_TRIES)
		return max(rto_us, silence_us);
	return max(rto_us, silence_us / min(usual + 1, RTO_CLOSE_DIV));
}

/* Lengthen @wait_us by up to @pct percent, as @rand goes from 0 to 65535. */
static inline u32 rto_jittered_us(u32 wait_us, u32 pct, u16 rand)
{
	return wait_us + ((u64)wait_us * (pct * rand / 100) >> 16);
}

#endif
