/* SPDX-License-Identifier: GPL-2.0-only */
/* Netlink interface of the dcmark qdisc. See tc-dcmark(8). */
#ifndef _UAPI_DCMARK_H
#define _UAPI_DCMARK_H

#include <linux/types.h>

/* Nested in TCA_OPTIONS, which must carry NLA_F_NESTED. An option that is
 * absent keeps its value. A size comes as one attribute of its pair.
 */
enum {
	TCA_DCMARK_UNSPEC,
	TCA_DCMARK_PAD,
	TCA_DCMARK_LIMIT_BYTES,		/* u32 */
	TCA_DCMARK_LIMIT_PACKETS,	/* u32 */
	TCA_DCMARK_THRESHOLD_BYTES,	/* u32 */
	TCA_DCMARK_THRESHOLD_PACKETS,	/* u32 */
	TCA_DCMARK_NONECT_BYTES,	/* u32, 0: no separate limit */
	TCA_DCMARK_NONECT_PACKETS,	/* u32, 0: no separate limit */
	TCA_DCMARK_RATE,		/* u64, bytes a second, 0: no shaper */
	TCA_DCMARK_RTT,			/* u32, microseconds, 0: unknown */
	TCA_DCMARK_SPLIT_GSO,		/* u8, 0 or 1 */
	TCA_DCMARK_POOL,		/* u32, 0: no pool */
	TCA_DCMARK_POOL_SIZE,		/* u32, bytes */
	TCA_DCMARK_POOL_ALPHA,		/* u32, fixed point */
	__TCA_DCMARK_MAX
};

#define TCA_DCMARK_MAX		(__TCA_DCMARK_MAX - 1)

#define TC_DCMARK_ALPHA_SHIFT	16
#define TC_DCMARK_ALPHA_ONE	0x10000U

/* Nested in TCA_STATS_APP. Each is a u64, but for the histograms. */
enum {
	TCA_DCMARK_STATS_UNSPEC,
	TCA_DCMARK_STATS_PAD,
	TCA_DCMARK_STATS_MARKS,
	TCA_DCMARK_STATS_UNMARKABLE,
	TCA_DCMARK_STATS_DROPS_LIMIT,
	TCA_DCMARK_STATS_DROPS_NONECT,
	TCA_DCMARK_STATS_DROPS_POOL,
	TCA_DCMARK_STATS_DROPS_GSO,
	TCA_DCMARK_STATS_PEAK_BYTES,
	TCA_DCMARK_STATS_PEAK_PACKETS,
	TCA_DCMARK_STATS_ELAPSED_US,
	TCA_DCMARK_STATS_IDLE_US,
	TCA_DCMARK_STATS_LATE_US,
	TCA_DCMARK_STATS_POOL_USED,
	TCA_DCMARK_STATS_HIST_BYTES,	/* u64[TC_DCMARK_HIST_BUCKETS] */
	TCA_DCMARK_STATS_HIST_PACKETS,	/* u64[TC_DCMARK_HIST_BUCKETS] */
	__TCA_DCMARK_STATS_MAX
};

#define TCA_DCMARK_STATS_MAX	(__TCA_DCMARK_STATS_MAX - 1)

/* The histogram counts arrivals by the queue that they found, in packets or
 * in KiB. Lengths 0 to 15 have a bucket each; from there on each doubling has
 * eight. The last bucket starts at 16384 and has no end.
 */
#define TC_DCMARK_HIST_BUCKETS		97
#define TC_DCMARK_HIST_STEP_BITS	3
#define TC_DCMARK_HIST_BYTE_SHIFT	10

#endif /* _UAPI_DCMARK_H */
