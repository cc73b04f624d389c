// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sysctl.h>

int handler(const struct ctl_table *table, int write, void *buffer,
	    size_t *len, loff_t *pos);

proc_handler *probe = handler;
