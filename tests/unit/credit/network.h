/* SPDX-License-Identifier: GPL-2.0-only */
/* Stock senders behind one port of a switch, which leads to the host. */
#ifndef CREDIT_NETWORK_H
#define CREDIT_NETWORK_H

#include "host.h"

/* Senders that do the same. With @answer, the host asks them all, and again
 * when all have answered. Without, they send for ever.
 */
struct group {
	unsigned int senders;
	u32 answer;		/* bytes */
	bool varies;		/* answers are from 1 byte to twice that */
	bool cuts;		/* a burst ends at the window's very edge */
	u32 think_us;		/* on average */
	u32 pause_us;		/* between rounds */
	u32 rtt_us;

	/* Since network_measure(). */
	u64 bytes;		/* on the link */
	unsigned int rounds;
	u64 longest_round_ns;

	struct conn *first;
	unsigned int unanswered;	/* in this round */
	u64 round_ns;
};

struct network {
	u32 rate_mbit;
	u32 depth;		/* of the port, in bytes */
	u32 mss;
	u32 scale;
	u32 foreign_us;		/* a further delay on the way to the senders */
	u32 loss_one_in;	/* segments lost other than at the port */
	bool ending;		/* nobody begins a round or writes any more */

	/* Since network_measure(). */
	u64 since_ns;
	u64 idle_ns;		/* of the port, while flows were in line */
	u64 queue_sum;		/* bytes that each segment found there */
	unsigned int segments;
	unsigned int drops;
	unsigned int timeouts;
};

extern struct network net;

void network_init(u32 rate_mbit, u32 depth, u32 told_mbit);
void network_add(struct group *g);
void network_run(u64 ns);
void network_measure(void);
u32 network_percent(const struct group *g);

#endif
