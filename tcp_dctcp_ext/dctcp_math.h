/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * DCTCP's arithmetic (RFC 8257, section 3.3). No socket and no clock.
 *
 *	each window:	alpha = (1 - g) alpha + g marked / acked
 *	on congestion:	cwnd  = cwnd (1 - alpha / 2)
 */
#ifndef DCTCP_EXT_MATH_H
#define DCTCP_EXT_MATH_H

#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/types.h>

/* With 20 bits, 1% of marks moves alpha by ten units at the smallest gain. */
#define DCTCP_ALPHA_SHIFT	20
#define DCTCP_ALPHA_ONE		(1U << DCTCP_ALPHA_SHIFT)

/* ss and the alpha_init sysctl count alpha in 1/1024. */
#define DCTCP_ALPHA_USER_SHIFT	(DCTCP_ALPHA_SHIFT - 10)
#define DCTCP_ALPHA_USER_ONE	(DCTCP_ALPHA_ONE >> DCTCP_ALPHA_USER_SHIFT)

#ifndef TUNE
#define TUNE(n, v) (v)
#endif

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

/* The window after a cut. The part of the cut that is less than a packet is
 * owed in @carry until the next, or small windows would never be cut at all.
 */
static inline u32 dctcp_cut_window(u32 cwnd, u32 alpha, u32 *carry)
{
	u64 cut = (u64)cwnd * min(alpha, DCTCP_ALPHA_ONE) / 2 +
		  *carry % DCTCP_ALPHA_ONE;

	*carry = cut % DCTCP_ALPHA_ONE;
	return cwnd - (cut >> DCTCP_ALPHA_SHIFT);
}

#endif
