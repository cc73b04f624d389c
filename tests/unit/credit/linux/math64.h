/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef STAND_IN_MATH64_H
#define STAND_IN_MATH64_H

#include <linux/types.h>

static inline u64 div_u64(u64 dividend, u32 divisor)
{
	return dividend / divisor;
}

#endif
