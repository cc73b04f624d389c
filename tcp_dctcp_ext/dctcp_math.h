/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * DCTCP's arithmetic (RFC 8257, section 3.3). No socket and no clock.
 *
 *	each window:	alpha = (1 - g) alpha + g marked / acked
 *	on congestion:	cwnd  = cwnd (1 - alpha / 2)
 *
 * and, for the gap between packets at a window below one:
 *
 *	marked:		gap += rtt / 16, or 2 rtt after a timeout
 *	unmarked:	gap  = gap / (1 + gap / (256 rtt))
 *			gap -= (gap + rtt) / 16, and halved if the port is idle
 */
#ifndef DCTCP_EXT_MATH_H
#define DCTCP_EXT_MATH_H

#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/types.h>

/* With 20 bits, 1% of marks moves alpha by ten units at the smallest gain. */
#define DCTCP_ALPHA_SHIFT	20
#define DCTCP_ALPHA_ONE		0x100000U

/* ss and the alpha_init sysctl count alpha in 1/1024. */
#define DCTCP_ALPHA_USER_SHIFT	(DCTCP_ALPHA_SHIFT - 10)
#define DCTCP_ALPHA_USER_ONE	(DCTCP_ALPHA_ONE >> DCTCP_ALPHA_USER_SHIFT)

/* Well under the kernel's RTO, which must not expire in a gap. */
#define DCTCP_GAP_MAX_US	50000U

/* The gain g is 2^-shift_g. The decay rounds up, so that alpha can reach 0. */
static inline u32 dctcp_next_alpha(u32 alpha, u32 marked, u32 acked,
				   u32 shift_g)
{
	alpha = min(alpha, DCTCP_ALPHA_ONE);
	alpha -= (alpha + (1U << shift_g) - 1) >> shift_g;
	if (marked)
		alpha += div_u64((u64)marked << (DCTCP_ALPHA_SHIFT - shift_g),
				 max(acked, marked));
	return min(alpha, DCTCP_ALPHA_ONE);
}

/* The window after a cut. The cut rounds down and leaves two packets, as in
 * the in-tree DCTCP, so that the two share a port fairly. A @crowded flow's
 * rounds to nearest and leaves one, or its small window would never be cut.
 */
static inline u32 dctcp_cut_window(u32 cwnd, u32 alpha, bool crowded)
{
	u64 cut = (u64)cwnd * min(alpha, DCTCP_ALPHA_ONE) / 2;

	if (crowded)
		cut += DCTCP_ALPHA_ONE / 2;
	cwnd -= cut >> DCTCP_ALPHA_SHIFT;
	return max(cwnd, crowded ? 1U : 2U);
}

/* A queue that adds less than a quarter to the RTT could as well be jitter. */
static inline bool dctcp_queue_shows(u32 min_us, u32 rtt_us)
{
	return rtt_us > (u64)min_us + min_us / 4;
}

/* Has the queue that made the RTT @marked_us shrunk to under a third? */
static inline bool dctcp_queue_drained(u32 min_us, u32 marked_us, u32 rtt_us)
{
	return marked_us > min_us && rtt_us < min_us + (marked_us - min_us) / 3;
}

/* A crowd hears its marks a whole gap late, and the gap can be many times the
 * buffer. So the steps are small, or the queue would swing from empty to full.
 * They balance where most packets are marked, which is where they must: with
 * fewer marks than that, DCTCP gives other flows a window of several packets.
 */
static inline u32 dctcp_longer_gap(u32 gap_us, u32 rtt_us, bool timed_out)
{
	gap_us = min(gap_us, DCTCP_GAP_MAX_US);
	rtt_us = min(rtt_us, DCTCP_GAP_MAX_US);

	gap_us += timed_out ? 2 * rtt_us : rtt_us / 16 + 1;
	return min(gap_us, DCTCP_GAP_MAX_US);
}

/* The first step adds about 1/256 packet to the window. It favours the flows
 * with the longest gaps, and so evens them out.
 */
static inline u32 dctcp_shorter_gap(u32 gap_us, u32 rtt_us, bool port_idle)
{
	gap_us = min(gap_us, DCTCP_GAP_MAX_US);
	rtt_us = clamp(rtt_us, 1U, DCTCP_GAP_MAX_US);

	gap_us = div_u64((u64)gap_us * rtt_us * 256, rtt_us * 256 + gap_us);
	gap_us -= min(gap_us, (gap_us + rtt_us) / 16);
	return port_idle ? gap_us / 2 : gap_us;
}

#endif
