// SPDX-License-Identifier: GPL-2.0-only
/*
 * A connection's state: its lifetime, and the hooks that keep it current.
 *
 * A route's congctl replaces a connecting socket's algorithm without calling
 * init or release, and without clearing icsk_ca_priv. Two rules make that
 * harmless. State is attached only once the handshake is over, by whichever
 * hook comes first, so release is certain to follow. And the pointer to it
 * counts only with a tag that another algorithm's bytes cannot match.
 */
#include <linux/random.h>
#include <net/mptcp.h>

#include "internal.h"

/* For how many flights a loss, a mark or a held ACK is remembered. */
#define FINE_RTO_LOSS_MEMORY		255
#define FINE_RTO_MARK_MEMORY		32
/* More than the 16 prompt ACKs with which Linux answers a duplicate. */
#define FINE_RTO_SLOW_ACK_MEMORY	64

struct fine_rto_slot {
	struct fine_rto *st;
	u64 tag;
};

static struct kmem_cache *fine_rto_cache __ro_after_init;
static u64 fine_rto_secret __ro_after_init;

static struct fine_rto_slot *fine_rto_slot(const struct sock *sk)
{
	return inet_csk_ca(sk) + FINE_RTO_CA_PRIV_SIZE;
}

static u64 fine_rto_tag(const struct sock *sk, const struct fine_rto *st)
{
	return (unsigned long)sk ^ (unsigned long)st ^ fine_rto_secret;
}

static struct fine_rto *fine_rto_find(const struct sock *sk)
{
	const struct fine_rto_slot *slot = fine_rto_slot(sk);

	return slot->tag == fine_rto_tag(sk, slot->st) ? slot->st : NULL;
}

/* A socket that does not pin its namespace could be outlived by our timer.
 * MPTCP reads its subflows' timers, and has a release_cb of its own.
 */
static bool fine_rto_supported(const struct sock *sk)
{
	return sk->sk_net_refcnt && !sk_is_mptcp(sk);
}

static struct fine_rto *fine_rto_attach(struct sock *sk)
{
	struct fine_rto_slot *slot = fine_rto_slot(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	struct fine_rto_net *net;
	struct fine_rto *st;

	if (!(BIT(sk->sk_state) & FINE_RTO_STATES) || !fine_rto_supported(sk))
		return NULL;

	net = fine_rto_net(sock_net(sk));
	st = kmem_cache_zalloc(fine_rto_cache, GFP_ATOMIC | __GFP_NOWARN);
	if (!st) {
		fine_rto_count(net, FINE_RTO_ALLOC_FAILURES, 1);
		return NULL;
	}

	sock_hold(sk);
	st->sk = sk;
	st->net = net;
	st->snd_una = tp->snd_una;
	st->flight_end = tp->snd_nxt;
	st->resent_end = tp->retrans_out ? tp->snd_nxt : tp->snd_una;
	st->total_retrans = tp->total_retrans;
	st->dsack_dups = tp->dsack_dups;
	if (tp->srtt_us)
		rto_sample(&st->est, tp->srtt_us >> 3);
	fine_rto_timer_setup(st);

	slot->st = st;
	slot->tag = fine_rto_tag(sk, st);

	spin_lock_bh(&net->lock);
	hlist_add_head_rcu(&st->node, &net->sockets);
	spin_unlock_bh(&net->lock);
	fine_rto_count(net, FINE_RTO_SOCKETS, 1);
	return st;
}

static struct fine_rto *fine_rto_get(struct sock *sk)
{
	struct fine_rto *st = fine_rto_find(sk);

	if (likely(st))
		return st;
	/* The kernel calls release only if it believes that init has run. */
	return inet_csk(sk)->icsk_ca_initialized ? fine_rto_attach(sk) : NULL;
}

void fine_rto_init(struct sock *sk)
{
	struct fine_rto *st = fine_rto_find(sk) ?: fine_rto_attach(sk);

	if (st && tcp_sk(sk)->packets_out)
		fine_rto_watch(st, tcp_clock_ns());
	/* A kernel socket's namespace may be half gone; MPTCP pins its own. */
	if (!fine_rto_supported(sk) && check_net(sock_net(sk)))
		fine_rto_count(fine_rto_net(sock_net(sk)), FINE_RTO_UNSUPPORTED,
			       1);
}
EXPORT_SYMBOL_GPL(fine_rto_init);

static void fine_rto_free(struct rcu_head *rcu)
{
	struct fine_rto *st = container_of(rcu, struct fine_rto, rcu);

	hrtimer_cancel(&st->timer);
	sock_put(st->sk);
	kmem_cache_free(fine_rto_cache, st);
}

/* This can run under the lock that the timer is waiting for, or inside the
 * timer itself, so it must not wait for it. A grace period later, any expiry
 * that missed ->dead has returned, and later ones take no lock.
 */
void fine_rto_release(struct sock *sk)
{
	struct fine_rto *st = fine_rto_find(sk);

	if (!st)
		return;

	memset(fine_rto_slot(sk), 0, sizeof(struct fine_rto_slot));
	WRITE_ONCE(st->dead, true);
	hrtimer_try_to_cancel(&st->timer);

	spin_lock_bh(&st->net->lock);
	hlist_del_rcu(&st->node);
	spin_unlock_bh(&st->net->lock);
	fine_rto_count(st->net, FINE_RTO_SOCKETS, -1);
	call_rcu(&st->rcu, fine_rto_free);
}
EXPORT_SYMBOL_GPL(fine_rto_release);

/* May this ACK be for data that was sent more than once? */
static bool fine_rto_ambiguous(struct fine_rto *st, const struct tcp_sock *tp)
{
	if (st->total_retrans != tp->total_retrans) {
		st->total_retrans = tp->total_retrans;
		st->resent_end = tp->snd_nxt;
	}
	return before(st->snd_una, st->resent_end);
}

void fine_rto_pkts_acked(struct sock *sk, const struct ack_sample *sample)
{
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	s32 rtt_us = sample->rtt_us;

	if (!st)
		return;

	if (fine_rto_ambiguous(st, tp)) {
		/* RACK has timed the latest copy. The kernel's sample, from
		 * timestamps, is of the right copy but up to 1 ms too long.
		 */
		rto_lower_bound(&st->est, max_t(s32, tp->rack.rtt_us,
						rtt_us - USEC_PER_MSEC));
		return;
	}
	if (rtt_us < 0)
		return;

	st->backoff = 0;
	if (st->slow_acks && rtt_us > fine_rto_us(st) &&
	    fine_rto_lone_segment(sk, st->snd_una) && !fine_rto_classic(st))
		st->slow_acks = FINE_RTO_SLOW_ACK_MEMORY;
	else
		rto_sample(&st->est, rtt_us);
}
EXPORT_SYMBOL_GPL(fine_rto_pkts_acked);

/* The peer reports @dups segments that it received twice. */
static void fine_rto_dsacked(struct fine_rto *st, u32 dups, bool progress)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	dups = min_t(u32, dups, st->unproven);
	if (!dups)
		return;
	st->unproven -= dups;
	st->spurious += dups;
	fine_rto_count(st->net, FINE_RTO_SPURIOUS_TIMEOUTS, dups);

	if (progress && st->backoff) {
		/* No ACK came until the copy drew one: the peer held it. */
		st->slow_acks = FINE_RTO_SLOW_ACK_MEMORY;
	} else {
		/* The original was in a queue, and the copy has timed it. */
		rto_lower_bound(&st->est, (u32)tp->tcp_mstamp - st->resent_us);
		if (TUNE(8, 1))
			st->lossy = 0;
	}
}

static void fine_rto_end_flight(struct fine_rto *st, const struct tcp_sock *tp)
{
	st->flight_end = tp->snd_nxt;
	rto_end_flight(&st->est);
	st->lossy -= !!st->lossy;
	st->marked -= !!st->marked;
	st->slow_acks -= !!st->slow_acks;
}

void fine_rto_in_ack_event(struct sock *sk, u32 flags)
{
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	bool progress;
	u32 dups;

	if (!st)
		return;

	progress = st->snd_una != tp->snd_una;
	dups = tp->dsack_dups - st->dsack_dups;
	if (unlikely(dups)) {
		st->dsack_dups = tp->dsack_dups;
		fine_rto_dsacked(st, dups, progress);
	}
	if (flags & CA_ACK_ECE)
		st->marked = FINE_RTO_MARK_MEMORY;

	if (progress) {
		if (!fine_rto_ambiguous(st, tp)) {
			/* What was sent after the last copy has arrived. */
			st->resent_end = tp->snd_una;
			st->unproven = 0;
		} else if (!dups && (st->backoff || tp->lost_out || tp->retrans_stamp)) {
			st->lossy = FINE_RTO_LOSS_MEMORY;
		}
		if (after(tp->snd_una, st->flight_end))
			fine_rto_end_flight(st, tp);
		/* Karn's rule keeps the classic backoff until an RTT sample. */
		if (!fine_rto_classic(st))
			st->backoff = 0;
		st->snd_una = tp->snd_una;
		st->restart_ns = tp->tcp_clock_cache;
		st->handed_over = false;
	}
	if (tp->packets_out)
		fine_rto_watch(st, st->restart_ns);
}
EXPORT_SYMBOL_GPL(fine_rto_in_ack_event);

/* The one hook that precedes every kind of send: data, FIN, paced or resent. */
u32 fine_rto_min_tso_segs(struct sock *sk)
{
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);

	if (st)
		fine_rto_watch(st, max(tp->tcp_clock_cache, tp->tcp_wstamp_ns));
	return READ_ONCE(sock_net(sk)->ipv4.sysctl_tcp_min_tso_segs);
}
EXPORT_SYMBOL_GPL(fine_rto_min_tso_segs);

void fine_rto_data_received(struct sock *sk)
{
	struct inet_connection_sock *icsk = inet_csk(sk);
	struct fine_rto *st = fine_rto_get(sk);
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 delack_us;

	if (!st || !READ_ONCE(st->net->enabled))
		return;
	delack_us = READ_ONCE(st->net->delack_us);
	if (!delack_us)
		return;

	/* The kernel acknowledges a second segment at once unless the reader
	 * lags. Making that certain spares a stream the timer.
	 */
	if (tp->rcv_nxt - tp->rcv_wup > icsk->icsk_ack.rcv_mss)
		icsk->icsk_ack.pending |= ICSK_ACK_NOW;
	if (icsk->icsk_ack.pending & ICSK_ACK_NOW)
		return;

	if (!(icsk->icsk_ack.pending & ICSK_ACK_TIMER) ||
	    st->ack_due_ns == FINE_RTO_NEVER)
		st->ack_due_ns = tp->tcp_clock_cache +
				 (u64)delack_us * NSEC_PER_USEC;
	fine_rto_wake_by(st, st->ack_due_ns);
}
EXPORT_SYMBOL_GPL(fine_rto_data_received);

bool fine_rto_active(const struct sock *sk)
{
	const struct fine_rto *st = fine_rto_find(sk);

	return st && READ_ONCE(st->net->enabled);
}
EXPORT_SYMBOL_GPL(fine_rto_active);

int __init fine_rto_sockets_init(void)
{
	BUILD_BUG_ON(FINE_RTO_CA_PRIV_SIZE + sizeof(struct fine_rto_slot) >
		     ICSK_CA_PRIV_SIZE);

	/* Pointers are even, so a cleared slot never has a valid tag. */
	fine_rto_secret = get_random_u64() | 1;
	fine_rto_cache = KMEM_CACHE(fine_rto, SLAB_HWCACHE_ALIGN);
	return fine_rto_cache ? 0 : -ENOMEM;
}

void fine_rto_sockets_exit(void)
{
	rcu_barrier();
	kmem_cache_destroy(fine_rto_cache);
}
