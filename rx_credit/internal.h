/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What ties the scheduler of sched.h to sockets, devices and namespaces.
 * Locks nest in this order: a socket's, then a link's or a namespace's.
 */
#ifndef RX_CREDIT_INTERNAL_H
#define RX_CREDIT_INTERNAL_H

#include <linux/hrtimer.h>
#include <linux/mutex.h>
#include <linux/refcount.h>
#include <linux/spinlock.h>

#include "compat.h"
#include "fine_rto.h"
#include "pernet.h"
#include "sched.h"

/* These follow the scheduler's own, of enum rxc_note. */
enum rxc_counter {
	RXC_DEVICES = RXC_NR_NOTES,
	RXC_UNRATED_DEVICES,
	RXC_SOCKETS,
	RXC_GOVERNED,
	RXC_LOCKED_SEGMENTS,
	RXC_DEFERRED_UPDATES,
	RXC_COARSE_WINDOWS,
	RXC_SIGNED_SEGMENTS,
	RXC_ALLOC_FAILURES,
};

struct rxc_net {
	unsigned int enabled;
	unsigned int rate_mbit;
	u64 hooked_us;		/* since when SYNs have had a small window */
	struct net *net;
	struct pernet_files files;

	struct mutex mutex;	/* for changes of the settings */
	bool watching;		/* for devices; under the RTNL */
	struct notifier_block notifier;
	struct work_struct rescan;

	/* Taken to add or remove one of @conns. */
	spinlock_t lock ____cacheline_aligned_in_smp;
	struct hlist_head conns;
};

/* The way into this host through one device, whichever namespaces use it. */
struct rxc_link {
	struct rxc_sched sched;
	spinlock_t lock;	/* for @sched, @armed_ns and listed flows */
	struct hrtimer timer;
	u64 armed_ns;		/* when @timer is due; 0 while it runs */
	unsigned int rate_mbit;	/* the first guess, as last configured */
	refcount_t refs;	/* of devices and connections */
	struct rcu_head rcu;
};

/* One connection. The socket lock protects it. While it is @listed, the link's
 * timer may work on @flow too, and that takes the link's lock instead.
 */
struct rxc_conn {
	struct fine_rto_tenant tenant;
	struct sock *sk;
	struct rxc_link *link;	/* holds a reference; NULL with TCP's window */
	struct hlist_node node;
	u32 segs_out;		/* tp->segs_out at the last segment seen */
	u32 data_segs_in;	/* the same */
	bool listed;		/* @flow was not IDLE at that segment */
	bool wants_ack;		/* at once, for the next data */
	bool client;		/* what it sends are requests, not replies */
	struct rxc_flow flow;
};

/* netns.c */
extern struct pernet_operations rxc_net_ops;
struct rxc_net *rxc_net(const struct net *net);

static inline void rxc_count(const struct sock *sk, unsigned int counter,
			     s64 amount)
{
	pernet_count(&rxc_net(sock_net(sk))->files, counter, amount);
}

/* device.c */
struct rxc_link *rxc_device_link(const struct net_device *dev);
int rxc_devices_watch(struct rxc_net *rn);
void rxc_devices_update(struct rxc_net *rn, bool watching);
void rxc_devices_unwatch(struct rxc_net *rn);

/* hook.c */
int rxc_hook_add(struct net *net);
void rxc_hook_remove(struct net *net);

/* link.c */
struct rxc_link *rxc_link_create(unsigned int rate_mbit);
void rxc_link_put(struct rxc_link *link);
bool rxc_link_event(struct rxc_conn *conn, const struct rxc_event *ev,
		    u32 *window);
bool rxc_link_leave(struct rxc_conn *conn, bool unless_held);

/* socket.c */
struct rxc_conn *rxc_socket_attach(struct sock *sk,
				   struct fine_rto_tenant **slot);
void rxc_socket_act(struct sock *sk, enum rxc_action action);
void rxc_sockets_detach(struct rxc_net *rn);

#endif
