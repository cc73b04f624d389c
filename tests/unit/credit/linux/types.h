/* SPDX-License-Identifier: GPL-2.0-only */
/* The files in this folder stand in for the kernel's, in user space. */
#ifndef STAND_IN_TYPES_H
#define STAND_IN_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define u8	uint8_t
#define u16	uint16_t
#define u32	uint32_t
#define u64	unsigned long long
#define s32	int32_t
#define s64	long long

/* The tests have one thread. */
#define READ_ONCE(x)		(x)
#define WRITE_ONCE(x, value)	((x) = (value))

#endif
