/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FINE_RTO_INTERNAL_H
#define FINE_RTO_INTERNAL_H

#include <linux/hrtimer.h>
#include <linux/spinlock.h>

#include "compat.h"
#include "fine_rto.h"
#include "pernet.h"
#include "rto_math.h"

/* The states in which a timeout counts time, not tries. SYNs and Fast Open
 * SYN-ACKs are given up after a few tries, so a fast timer would kill them.
 */
#define FINE_RTO_STATES	(TCPF_ESTABLISHED | TCPF_CLOSE_WAIT | TCPF_FIN_WAIT1 | \
			 TCPF_FIN_WAIT2 | TCPF_CLOSING | TCPF_LAST_ACK)

#define FINE_RTO_NEVER	U64_MAX

enum fine_rto_backoff {
	FINE_RTO_GENTLE,
	FINE_RTO_CLASSIC,
};

enum fine_rto_counter {
	FINE_RTO_SOCKETS,
	FINE_RTO_TIMEOUTS,
	FINE_RTO_SPURIOUS_TIMEOUTS,
	FINE_RTO_PROBES,
	FINE_RTO_HANDOVERS,
	FINE_RTO_DELAYED_ACKS,
	FINE_RTO_ALLOC_FAILURES,
	FINE_RTO_UNSUPPORTED,
};

#define FINE_RTO_PEER_BITS	6

struct fine_rto_peer {
	u32 key;		/* hash of its address */
	u32 held_at;		/* in jiffies */
};

struct fine_rto_net {
	unsigned int enabled;
	unsigned int min_us;
	unsigned int jitter_pct;
	unsigned int backoff;
	unsigned int delack_us;
	struct pernet_files files;

	/* Taken to add or remove one of @sockets; readers use RCU. */
	spinlock_t lock ____cacheline_aligned_in_smp;
	struct hlist_head sockets;
	struct fine_rto_peer peers[1 << FINE_RTO_PEER_BITS];
};

/* One connection's timers. The socket lock protects all but @busy_us. */
struct fine_rto {
	struct hrtimer timer;	/* serves both deadlines, and may be early */
	struct sock *sk;	/* holds a reference */
	struct fine_rto_net *net;
	u64 armed_ns;		/* when @timer will next look, or NEVER */
	u64 restart_ns;		/* the current wait began no earlier */
	u64 ack_due_ns;		/* when a delayed ACK must leave, or NEVER */
	struct rto_estimator est;
	u32 snd_una;		/* tp->snd_una at the last ACK */
	u32 arrived_us;		/* when data last arrived */
	u32 epoch_us;		/* when the current epoch began */
	u32 resent_end;		/* data below this may have been sent twice */
	u32 total_retrans;	/* tp->total_retrans at the last ACK */
	u32 dsack_dups;		/* tp->dsack_dups at the last ACK */
	u32 timeouts;		/* retransmissions by the timer */
	u32 spurious;		/* those that a D-SACK showed needless */
	u16 rand;		/* the draw for the next wait's jitter */
	u16 busy_us;		/* pause between tries at an owned socket */
	u8 backoff;		/* expiries since the last progress */
	u8 unproven;		/* timeouts whose D-SACK may yet come */
	u8 ce_seen;		/* arrivals for which a mark is remembered */
	u8 unsteady;		/* arrivals until they count as a stream */
	u8 bulk;		/* arrivals since one was short or ACKed late */
	u8 lossy;		/* epochs for which a loss is remembered */
	u8 peer_holds;		/* the same for an ACK that the peer held */
	u8 suspicion;		/* needless copies that congestion excuses */
	bool heard;		/* some data has been ACKed or SACKed */
	bool acked_resent;	/* the last progress was over resent data */
	bool acked_lone;	/* it was over a lone segment */
	bool acked_by_copy;	/* it took one of our copies to draw it */
	bool in_host;		/* the oldest packet had not left, last time */
	bool handed_over;	/* the kernel's timer has this stall */
	bool dead;		/* released; the timer must not look at @sk */
	struct hlist_node node;
	struct rcu_head rcu;
};

static inline void fine_rto_count(const struct fine_rto_net *net,
				  enum fine_rto_counter counter, s64 amount)
{
	pernet_count(&net->files, counter, amount);
}

static inline u64 fine_rto_ns(u32 us)
{
	return (u64)us * NSEC_PER_USEC;
}

static inline bool fine_rto_classic(const struct fine_rto *st)
{
	return READ_ONCE(st->net->backoff) == FINE_RTO_CLASSIC;
}

/* Is a single segment all there is? A receiver may sit on the ACK of that. */
static inline bool fine_rto_lone_segment(const struct fine_rto *st)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	return tp->write_seq - st->snd_una <= tp->mss_cache;
}

/* netns.c */
extern struct pernet_operations fine_rto_net_ops;
struct fine_rto_net *fine_rto_net(const struct net *net);

/* socket.c */
struct fine_rto *fine_rto_get(struct sock *sk);
int fine_rto_sockets_init(void);
void fine_rto_sockets_exit(void);

/* peers.c */
void fine_rto_peer_held(const struct fine_rto *st);
bool fine_rto_peer_holds(const struct fine_rto *st);

/* policy.c */
u32 fine_rto_us(const struct fine_rto *st);
u32 fine_rto_wait_us(const struct fine_rto *st);
u32 fine_rto_quiet_us(const struct fine_rto *st, u32 wait_us);
u32 fine_rto_reorder_us(const struct fine_rto *st);
bool fine_rto_in_charge(const struct fine_rto *st);
int fine_rto_event(const struct fine_rto *st);

/* timer.c */
void fine_rto_timer_setup(struct fine_rto *st);
void fine_rto_wake_by(struct fine_rto *st, u64 when_ns);
void fine_rto_watch(struct fine_rto *st, u32 wait_us);

/* wrappers.c */
void fine_rto_wrappers_register(void);
void fine_rto_wrappers_unregister(void);

#endif
