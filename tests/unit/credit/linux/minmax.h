/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef STAND_IN_MINMAX_H
#define STAND_IN_MINMAX_H

/* Like the kernel's, these evaluate each argument once and keep its width. */
#define wider(a, b)		typeof((typeof(a))0 | (typeof(b))0)
#define min(a, b)		((wider(typeof(a), typeof(b)))smaller(a, b))
#define max(a, b)		((wider(typeof(a), typeof(b)))larger(a, b))
#define min3(a, b, c)		min(min(a, b), c)
#define max3(a, b, c)		max(max(a, b), c)
#define min_t(type, a, b)	min((type)(a), (type)(b))
#define clamp_t(type, x, lo, hi) clamp((type)(x), (type)(lo), (type)(hi))
#define max_t(type, a, b)	max((type)(a), (type)(b))
#define clamp(x, low, high)	min(max(x, low), high)

static inline __int128 smaller(__int128 a, __int128 b)
{
	return a < b ? a : b;
}

static inline __int128 larger(__int128 a, __int128 b)
{
	return a > b ? a : b;
}

#endif
