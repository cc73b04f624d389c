// SPDX-License-Identifier: GPL-2.0-only
#include <linux/hrtimer.h>

typeof(hrtimer_setup) *probe;
