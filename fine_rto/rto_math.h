/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How long to wait for an ACK. Pure arithmetic: no socket and no clock.
 *
 * classic, after Vasudevan et al., SIGCOMM 2009:
 *
 *	RTO  = max(min_us, srtt + 4 rttvar)
 *	wait = (RTO + rand(0..jitter) RTO) 2^backoff
 *
 * gentle, where peak is a decaying maximum of the RTT:
 *
 *	RTO  = 9/8 peak					after a loss
 *	RTO  = max(9/8 peak, min(12 peak, 1 ms))	before one
 *	RTO  = max(3 peak, min(24 peak, 2 ms 2^backoff))	before any ACK
 *	wait = (RTO + rand(0..jitter) RTO) growth(backoff), with RTO >= min_us
 */
#ifndef FINE_RTO_MATH_H
#define FINE_RTO_MATH_H

#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/types.h>

/* Samples and waits saturate here, at 134 s: beyond the kernel's longest RTO,
 * and low enough that 24 times as much fits in 32 bits.
 */
#define RTO_MAX_US		0x8000000U

/* Beyond this, the guess for a first flight is more than twice its cap. */
#define RTO_LONG_PATH_US	170U

/* What a connection knows of the queue that its packets may be waiting in. */
enum rto_history {
	RTO_COLD,	/* nothing: only the handshake was timed */
	RTO_CLEAN,	/* it may be deeper than any RTT has shown */
	RTO_LOSSY,	/* it has overflowed, so the peak is its depth */
};

struct rto_estimator {
	u32 srtt_x8;	/* smoothed RTT in 1/8 us; 0 before the first sample */
	u32 rttvar_x4;	/* its mean deviation in 1/4 us */
	u32 peak_us;	/* decaying maximum of the RTT */
	u32 recent_us;	/* longest RTT of the current epoch */
};

/* Note that some packet took at least @rtt_us to be acknowledged. */
static inline void rto_lower_bound(struct rto_estimator *est, u32 rtt_us)
{
	est->recent_us = max(est->recent_us, min(rtt_us, RTO_MAX_US));
	est->peak_us = max(est->peak_us, est->recent_us);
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
	rto_lower_bound(est, rtt_us);
}

/* Once an epoch, the peak sinks a little towards what that epoch saw. */
static inline void rto_end_epoch(struct rto_estimator *est)
{
	if (est->recent_us)
		est->peak_us -= (est->peak_us - est->recent_us) / 16;
	est->recent_us = 0;
}

static inline u32 rto_classic_us(const struct rto_estimator *est, u32 min_us)
{
	return clamp(est->srtt_x8 / 8 + est->rttvar_x4, min_us, RTO_MAX_US);
}

static inline u32 rto_doubled_us(u32 rto_us, u32 times)
{
	return min_t(u64, (u64)rto_us << min(times, 31U), RTO_MAX_US);
}

/* A timeout below the queueing delay sends duplicates through the bottleneck,
 * and one far above it leaves the link idle. Until a loss shows the depth, the
 * guess is a buffer of a dozen round trips, and twice that for a first flight,
 * which is where an incast is at its worst. The caps keep the guess level with
 * the kernel's timer at its best, which is two ticks at HZ=1000.
 *
 * On a long path that cap is far below the guess, so while a first flight goes
 * unanswered it doubles as the kernel's would. On a short one most of the guess
 * has been waited out already, and the silence is a loss.
 */
static inline u32 rto_gentle_us(const struct rto_estimator *est, u32 min_us,
				u32 backoff, enum rto_history history)
{
	u32 peak_us = est->peak_us;
	u32 rto_us = peak_us + peak_us / 8;

	if (history == RTO_COLD && (!backoff || peak_us > RTO_LONG_PATH_US))
		rto_us = max(3 * peak_us,
			     min(24 * peak_us, rto_doubled_us(2000, backoff)));
	else if (history != RTO_LOSSY)
		rto_us = max(rto_us, min(12 * peak_us, 1000U));
	return clamp(rto_us, min_us, RTO_MAX_US);
}

/* The last flow to get through ends an incast, so doubling would leave the link
 * idle for as long as it had been busy. The wait stays level for 8 timeouts,
 * grows by an eighth for the next 12 and by a quarter for 10 more, and only
 * then doubles. A dead path gets about 35 packets before the kernel takes over.
 */
static inline u32 rto_gentle_wait_us(u32 rto_us, u32 backoff)
{
	u32 step;

	for (step = 8; step < min(backoff, 30U); step++)
		rto_us = min(rto_us + rto_us / (step < 20 ? 8 : 4), RTO_MAX_US);
	return rto_doubled_us(rto_us, backoff - min(backoff, 30U));
}

/* Lengthen @wait_us by up to @pct percent, as @rand goes from 0 to 65535. */
static inline u32 rto_jittered_us(u32 wait_us, u32 pct, u16 rand)
{
	return wait_us + ((u64)wait_us * (pct * rand / 100) >> 16);
}

#endif
