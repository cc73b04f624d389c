/* SPDX-License-Identifier: GPL-2.0-only */
/* A receiving host with one link, in model time. */
#ifndef CREDIT_HOST_H
#define CREDIT_HOST_H

#include "../../../rx_credit/sched.h"
#include "check.h"

#define MAX_CONNS	1024
#define MSS		1448U
#define HEADER		66U
#define NEVER		(~0ULL)

struct conn {
	struct rxc_flow flow;
	bool open;
	bool listed;
	bool wants_ack;

	/* The socket, as a test sets it. */
	u32 mss;
	u32 scale;
	u32 ack;		/* the end of what has arrived in order */
	u32 high;		/* the end of all that has arrived */
	u32 segments;		/* that arrived since we last sent */
	u32 rcv_mss;
	u32 buffer;		/* the window that TCP would like to offer */
	u32 unsent;		/* bytes in the write queue */
	bool may_hold;
	bool overdue;

	/* What it has sent. */
	u32 tcp_edge;
	u32 edge;		/* the advertised right edge */
	u32 last_ack;
	bool held;
	unsigned int updates;	/* ACKs that the timer asked for */
	unsigned int identical;	/* such ACKs in a row that told nothing new */
	unsigned int locks;	/* segments that needed the link */
	u64 update_ns;
	u64 request_ns;

	/* For invariants.c. */
	u64 since_ns;		/* when it joined its line, at the latest */
	bool may_be_narrow;
};

struct host {
	struct rxc_sched sched;
	u64 now_ns;
	u64 armed_ns;
	u32 late_ns;		/* the timer runs this long after it is due */
	u32 rate_mbit;
	unsigned int notes[RXC_NR_NOTES];
	unsigned int nr_conns;
	/* Sees each segment that leaves, with the bytes of data in it. */
	void (*transmit)(struct conn *c, u32 bytes);
};

extern struct host host;
extern struct conn conns[MAX_CONNS];

/* host.c */
void host_init(u32 rate_mbit);
void host_run_until(u64 ns);
u64 host_timer_ns(void);
void host_settle(void);
void conn_open(struct conn *c, u32 mss, u32 scale, u32 rtt_us, u32 seq);
void conn_ack(struct conn *c);
bool conn_push(struct conn *c);
void conn_leave(struct conn *c);

/* What the peer may send, going by the segments that it has been sent. */
static inline u32 room(const struct conn *c)
{
	return rxc_span(c->high, c->edge);
}

/* invariants.c */
void invariants_init(void);
void invariants_before(const struct conn *c, const struct rxc_event *ev);
void invariants_after(struct conn *c, bool served);
void invariants_of_sender(struct conn *c);
void invariants_of_timer(bool found_none);
void invariants_at_rest(void);

#endif
