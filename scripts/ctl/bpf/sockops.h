/* SPDX-License-Identifier: GPL-2.0-only */
/* What the programs and their loader share. */
#ifndef DCTCP_EXT_SOCKOPS_H
#define DCTCP_EXT_SOCKOPS_H

#include <linux/types.h>

/* The version comes first, so that ::/0 does not take in IPv4. */
struct sockops_prefix {
	__u32 bits;		/* of all that follows */
	__u32 version;		/* 4 or 6 */
	__u32 addr[4];
};

#define SOCKOPS_VERSION_BITS	32
#define SOCKOPS_NAME_SIZE	16

struct sockops_settings {
	char algorithm[SOCKOPS_NAME_SIZE];
	__u32 needs_ecn;
	__u32 everywhere;	/* serve the cgroup in every namespace */
	__u64 netns_cookie;	/* or else only this one */
	__u64 owner;		/* inode of the namespace that attached it */
	__u64 chosen;		/* connections that were given the algorithm */
	__u64 refused;		/* and those for which the kernel said no */
};

/* switch.c. @namespaces are paths, and end with NULL. */
void switch_sockets(unsigned int count, char **namespaces);

#endif
