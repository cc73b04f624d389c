// SPDX-License-Identifier: GPL-2.0-only
/*
 * The hrtimer, and how it makes the kernel retransmit early.
 *
 * The timer is lazy. Hooks only ever bring it forward; when it expires it
 * works out the true deadlines, acts on those that are due and sleeps until
 * the next. The kernel's own timers keep running behind it as a backstop.
 */
#include <linux/random.h>

#include "internal.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

/* While a system call owns the socket, retry at doubling intervals. */
#define FINE_RTO_BUSY_MIN_US	25
#define FINE_RTO_BUSY_MAX_US	10000

void fine_rto_start_timer(struct fine_rto *st, u64 when_ns)
{
	st->armed_ns = when_ns;
	hrtimer_start(&st->timer, ns_to_ktime(when_ns), HRTIMER_MODE_ABS_SOFT);
}

/* The packet whose ACK is awaited, if a timeout is the way to get it. Zero
 * windows and SACK reneging have slower rules, which the kernel applies.
 */
static struct sk_buff *fine_rto_awaited(const struct fine_rto *st)
{
	const struct inet_connection_sock *icsk = inet_csk(st->sk);
	struct sk_buff *head = tcp_rtx_queue_head(st->sk);
	const struct tcp_sock *tp = tcp_sk(st->sk);

	if (!head || !tp->packets_out || !tp->snd_wnd ||
	    (TCP_SKB_CB(head)->sacked & TCPCB_SACKED_ACKED))
		return NULL;
	if (!icsk->icsk_pending || icsk->icsk_pending == ICSK_TIME_PROBE0)
		return NULL;
	/* The second means that the handshake could not be timed. */
	if (st->mode == FINE_RTO_KERNEL || !fine_rto_longest_us(st))
		return NULL;
	return head;
}

/* Has something yet to leave this host? A qdisc that splits a GSO packet frees
 * the clone, but the segments still count against the socket. ACKs count less.
 */
static bool fine_rto_in_host(const struct sock *sk, const struct sk_buff *head)
{
	return skb_fclone_busy(sk, head) ||
	       sk_wmem_alloc_get(sk) >= SKB_TRUESIZE(0);
}

/* A stall ends in the kernel's timeout when it would have without us. That is
 * one RTO in, or two for a lone segment, whose tail probe takes the first.
 */
static void fine_rto_begin_stall(struct fine_rto *st)
{
	const struct inet_connection_sock *icsk = inet_csk(st->sk);
	unsigned long rto = max_t(u32, icsk->icsk_rto, TCP_RTO_MIN);

	if (icsk->icsk_pending == ICSK_TIME_LOSS_PROBE &&
	    tcp_sk(st->sk)->packets_out == 1)
		rto *= 2;
	st->kernel_due = jiffies + rto;
}

/* Every retransmission starts the kernel's timer again. */
static void fine_rto_keep_kernel_due(const struct fine_rto *st)
{
	long left = st->kernel_due - jiffies;

	tcp_priv_set_rto(st->sk, max(left, 0L));
}

static void fine_rto_retry(struct fine_rto *st, const struct sk_buff *head,
			   u64 now_ns, u32 wait_us)
{
	u64 overdue_ns = now_ns - fine_rto_ns(fine_rto_longest_us(st));
	bool probe = fine_rto_probes(st);
	struct tcp_sock *tp = tcp_sk(st->sk);
	u32 total_retrans = tp->total_retrans;

	trace_fine_rto_timeout(st->sk, wait_us, st->backoff, probe);
	if (probe) {
		fine_rto_count(st->net, FINE_RTO_PROBES, 1);
		tcp_priv_send_probe(st->sk);
	} else {
		overdue_ns = max(overdue_ns, head->skb_mstamp_ns);
		tcp_priv_declare_lost(st->sk,
				      div_u64(overdue_ns, NSEC_PER_USEC));
	}
	if (st->dead)
		return;

	fine_rto_keep_kernel_due(st);
	if (tp->total_retrans == total_retrans)
		return;
	fine_rto_count(st->net, FINE_RTO_TIMEOUTS, 1);
	st->timeouts++;
	st->fired_ns = now_ns;
	if (!st->unproven)
		st->dsack_dups = tp->dsack_dups;
	st->unproven += st->unproven < U8_MAX;
}

/* The oldest packet has been awaited for @wait_us in vain. */
static void fine_rto_time_out(struct fine_rto *st, const struct sk_buff *head,
			      u64 now_ns, u32 wait_us)
{
	if (!st->silence_us) {
		fine_rto_begin_stall(st);
		wait_us += fine_rto_peer_delay_us(st);
	}
	if (fine_rto_dest_may_retry(st, div_u64(now_ns, NSEC_PER_USEC))) {
		fine_rto_retry(st, head, now_ns, wait_us);
		st->backoff += st->backoff < U8_MAX;
	} else {
		fine_rto_count(st->net, FINE_RTO_WITHHELD_RETRIES, 1);
		/* Look again ever more slowly, but use up none of the tries. */
		st->backoff += st->backoff < RTO_FREE_TRIES ||
			       fine_rto_classic(st);
	}

	st->restart_ns = now_ns;
	st->silence_us = min(st->silence_us + wait_us, RTO_MAX_US);
	st->rand = get_random_u32();
}

/* Returns when to look again. */
static u64 fine_rto_check_retransmit(struct fine_rto *st, u64 now_ns)
{
	const struct inet_connection_sock *icsk = inet_csk(st->sk);
	const struct sk_buff *head = fine_rto_awaited(st);
	const struct tcp_sock *tp = tcp_sk(st->sk);
	u32 wait_us;
	u64 due_ns;

	if (!head)
		return FINE_RTO_NEVER;
	wait_us = fine_rto_wait_us(st);
	if (wait_us >= min(jiffies_to_usecs(icsk->icsk_rto), RTO_MAX_US))
		return FINE_RTO_NEVER;
	if (fine_rto_classic(st) && icsk->icsk_pending == ICSK_TIME_LOSS_PROBE)
		tcp_priv_set_rto(st->sk, icsk->icsk_rto);

	due_ns = fine_rto_due_ns(st, head->skb_mstamp_ns, wait_us);
	/* Pacing would hold back what we sent. */
	due_ns = max(due_ns, tp->tcp_wstamp_ns);
	if (due_ns > now_ns)
		return due_ns;

	/* A packet that has not left this host is not lost. Poll ever more
	 * slowly: a device that has stalled holds up every socket at once.
	 */
	if (fine_rto_in_host(st->sk, head)) {
		fine_rto_count(st->net, FINE_RTO_HOST_QUEUE_WAITS,
			       !st->in_host);
		st->in_host = true;
		return now_ns + max(fine_rto_ns(wait_us),
				    (now_ns - head->skb_mstamp_ns) / 2);
	}
	/* It may have left only just now. */
	if (st->in_host) {
		st->in_host = false;
		st->restart_ns = now_ns;
		return now_ns + fine_rto_ns(wait_us);
	}

	fine_rto_time_out(st, head, now_ns, wait_us);
	return now_ns;
}

static bool fine_rto_in_charge(const struct fine_rto *st)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	return !st->dead && (BIT(st->sk->sk_state) & FINE_RTO_STATES) &&
	       READ_ONCE(st->net->enabled) && !tp->repair &&
	       !rcu_access_pointer(tp->fastopen_rsk);
}

/* Any send may end the connection, or run a BPF program that replaces its
 * algorithm. So each step looks afresh.
 */
static u64 fine_rto_run_due(struct fine_rto *st, u64 now_ns)
{
	u64 next_ns;

	while (fine_rto_in_charge(st)) {
		next_ns = fine_rto_check_retransmit(st, now_ns);
		if (next_ns > now_ns)
			return min(next_ns, fine_rto_check_ack(st, now_ns));
	}
	st->ack_due_ns = FINE_RTO_NEVER;
	return FINE_RTO_NEVER;
}

static void fine_rto_service(struct fine_rto *st)
{
	u64 next_ns;

	st->busy_us = 0;
	/* A retransmission runs the hooks; they need not start the timer. */
	st->armed_ns = 0;
	next_ns = fine_rto_run_due(st, tcp_clock_ns());
	st->armed_ns = FINE_RTO_NEVER;
	fine_rto_wake_by(st, next_ns);
}

static enum hrtimer_restart fine_rto_expired(struct hrtimer *timer)
{
	struct fine_rto *st = container_of(timer, struct fine_rto, timer);
	struct sock *sk = st->sk;

	if (READ_ONCE(st->dead))
		return HRTIMER_NORESTART;

	bh_lock_sock(sk);
	if (sock_owned_by_user(sk)) {
		/* The owner's hooks may start the timer at this very moment.
		 * Whichever start wins, the next expiry looks at everything.
		 */
		st->busy_us = clamp(2 * st->busy_us, FINE_RTO_BUSY_MIN_US,
				    FINE_RTO_BUSY_MAX_US);
		hrtimer_start(timer, ktime_add_us(ktime_get(), st->busy_us),
			      HRTIMER_MODE_ABS_SOFT);
	} else {
		fine_rto_service(st);
	}
	bh_unlock_sock(sk);
	return HRTIMER_NORESTART;
}

void fine_rto_timer_setup(struct fine_rto *st)
{
	hrtimer_setup(&st->timer, fine_rto_expired, CLOCK_MONOTONIC,
		      HRTIMER_MODE_ABS_SOFT);
	st->armed_ns = FINE_RTO_NEVER;
	st->ack_due_ns = FINE_RTO_NEVER;
	st->refresh_due_ns = FINE_RTO_NEVER;
	st->rand = get_random_u32();
	fine_rto_update_watch(st);
}
