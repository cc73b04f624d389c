/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How long to wait for an ACK. Pure arithmetic: no socket and no clock.
 *
 * classic, after Vasudevan et al., SIGCOMM 2009:
 *
 *	RTO  = max(min_us, srtt + 4 rttvar)
 *	wait = (RTO + rand(0..jitter) RTO) 2^backoff
 *
 * gentle:
 *
 *	RTO  = max(min_us, 9/8 peak)			after a recent loss
 *	RTO  = max(min_us, 2 peak, first guess)		otherwise
 *	wait = (1 + rand(0..jitter)) RTO growth(backoff)
 */
#ifndef FINE_RTO_MATH_H
#define FINE_RTO_MATH_H

#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/types.h>

/* Samples and waits saturate here, at 134 s: beyond the kernel's longest RTO,
 * and low enough that eight times as much fits in 32 bits.
 */
#define RTO_MAX_US		(1U << 27)

#ifndef TUNE
#define TUNE(n, v) (v)
#endif

enum rto_history {
	RTO_COLD,
	RTO_CLEAN,
	RTO_LOSSY,
};

struct rto_estimator {
	u32 srtt_x8;	/* smoothed RTT in 1/8 us; 0 before the first sample */
	u32 rttvar_x4;	/* its mean deviation in 1/4 us */
	u32 peak_us;	/* decaying maximum of the RTT */
	u32 recent_us;	/* longest RTT of the current flight */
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

/* Once a flight, the peak sinks a little towards what that flight saw. */
static inline void rto_end_epoch(struct rto_estimator *est)
{
	if (est->recent_us)
		est->peak_us -= (est->peak_us - est->recent_us) / TUNE(0, 16);
	est->recent_us = 0;
}

static inline u32 rto_classic_us(const struct rto_estimator *est, u32 min_us)
{
	return clamp(est->srtt_x8 / 8 + est->rttvar_x4, min_us, RTO_MAX_US);
}

static inline u32 rto_gentle_us(const struct rto_estimator *est, u32 min_us,
				enum rto_history history)
{
	u32 rto_us = est->peak_us + est->peak_us * TUNE(1, 3) / 16;

	if (history == RTO_CLEAN)
		rto_us = max_t(u32, rto_us + est->peak_us * TUNE(18, 2) / 16,
			     min_t(u32, est->peak_us * TUNE(2, 12), TUNE(3, 1000)));
	if (history == RTO_COLD)
		rto_us = max_t(u32, est->peak_us * TUNE(27, 3),
			     min_t(u32, est->peak_us * TUNE(20, 24), TUNE(21, 2000)));
	return clamp(rto_us, min_us, RTO_MAX_US);
}

static inline u32 rto_doubled_us(u32 rto_us, u32 times)
{
	return min_t(u64, (u64)rto_us << min(times, 31U), RTO_MAX_US);
}

static inline u32 rto_gentle_wait_us(u32 rto_us, u32 backoff)
{
	u32 flat = TUNE(4, 8);
	u32 slope = TUNE(6, 2);
	u32 steps = min_t(u32, backoff, 20);

	if (steps > flat)
		rto_us += rto_us / 16 * slope * (steps - flat);
	return rto_doubled_us(rto_us, backoff - steps);
}

/* Lengthen @wait_us by up to @pct percent, as @rand goes from 0 to 65535. */
static inline u32 rto_jittered_us(u32 wait_us, u32 pct, u16 rand)
{
	return wait_us + ((u64)wait_us * (pct * rand / 100) >> 16);
}

#endif
