// SPDX-License-Identifier: GPL-2.0-only
/*
 * The modules' arithmetic as a shared library, for test_arithmetic.py. That
 * supplies empty files in place of the kernel's headers.
 */
#include <stdbool.h>
#include <stdint.h>

#define u8	uint8_t
#define u16	uint16_t
#define u32	uint32_t
#define u64	uint64_t
#define s32	int32_t
#define s64	int64_t

/* Like the kernel's, these keep the width of their arguments. */
#define wider(a, b)		typeof((typeof(a))0 | (typeof(b))0)
#define min(a, b)		((wider(typeof(a), typeof(b)))smaller(a, b))
#define max(a, b)		((wider(typeof(a), typeof(b)))larger(a, b))
#define min_t(type, a, b)	min((type)(a), (type)(b))
#define max_t(type, a, b)	max((type)(a), (type)(b))
#define clamp(x, low, high)	min(max(x, low), high)

static __int128 smaller(__int128 a, __int128 b)
{
	return a < b ? a : b;
}

static __int128 larger(__int128 a, __int128 b)
{
	return a > b ? a : b;
}

static u64 div_u64(u64 dividend, u32 divisor)
{
	return dividend / divisor;
}

static u64 div64_u64(u64 dividend, u64 divisor)
{
	return dividend / divisor;
}

/* Export every "static inline" function. */
#define static
#define inline

#include "../../fine_rto/rto_math.h"
#include "../../tcp_dctcp_ext/dctcp_math.h"

const u32 alpha_one = DCTCP_ALPHA_ONE;
const u32 packet = DCTCP_PACKET;
const u32 rto_max_us = RTO_MAX_US;
const u32 estimator_size = sizeof(struct rto_estimator);
