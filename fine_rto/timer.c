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

/* The kernel sends a tail loss probe no sooner than this. */
#define FINE_RTO_STOCK_PROBE_US	1000

void fine_rto_wake_by(struct fine_rto *st, u64 when_ns)
{
	if (when_ns >= st->armed_ns)
		return;
	st->armed_ns = when_ns;
	hrtimer_start(&st->timer, ns_to_ktime(when_ns), HRTIMER_MODE_ABS_SOFT);
}

/* Have the timer look at most @wait_us after the next packet may leave. */
void fine_rto_watch(struct fine_rto *st, u32 wait_us)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);

	if (!fine_rto_in_charge(st))
		return;

	/* Classic has no probe: look in time to call off the kernel's. */
	if (fine_rto_classic(st))
		wait_us = min_t(u32, wait_us, FINE_RTO_STOCK_PROBE_US);
	fine_rto_wake_by(st, max(tp->tcp_clock_cache, tp->tcp_wstamp_ns) +
			     fine_rto_ns(wait_us));
}

/* The packet whose ACK is awaited, if a timeout is the way to get it. Zero
 * windows and SACK reneging have slower rules, which the kernel applies.
 */
static struct sk_buff *fine_rto_awaited(const struct fine_rto *st)
{
	const struct inet_connection_sock *icsk = inet_csk(st->sk);
	struct sk_buff *head = tcp_rtx_queue_head(st->sk);
	const struct tcp_sock *tp = tcp_sk(st->sk);

	if (!head || !tp->packets_out || !tp->snd_wnd || tp->repair ||
	    rcu_access_pointer(tp->fastopen_rsk) ||
	    (TCP_SKB_CB(head)->sacked & TCPCB_SACKED_ACKED))
		return NULL;
	if (!icsk->icsk_pending || icsk->icsk_pending == ICSK_TIME_PROBE0)
		return NULL;
	/* Our timeouts leave icsk_backoff alone, so the kernel's has fired. */
	if (icsk->icsk_backoff && icsk->icsk_retransmits)
		return NULL;
	/* Short of memory, a timeout resets a socket that has been closed. */
	if (sock_flag(st->sk, SOCK_DEAD) &&
	    atomic_long_read(tcp_prot.memory_allocated) >
	    sk_prot_mem_limits(st->sk, 1))
		return NULL;
	return fine_rto_in_charge(st) ? head : NULL;
}

/* The kernel gives up at the second timeout in a row of a recovery that began
 * long enough ago, whatever progress it has made since. Two of ours are no sign
 * of a dead peer, so the first restarts that clock. In fast recovery its undo
 * needs the old time, and only TCP_USER_TIMEOUT is short enough to matter.
 */
static void fine_rto_restart_deadline(struct sock *sk)
{
	const struct inet_connection_sock *icsk = inet_csk(sk);

	if (icsk->icsk_retransmits)
		return;
	if (icsk->icsk_ca_state != TCP_CA_Recovery ||
	    READ_ONCE(icsk->icsk_user_timeout))
		tcp_sk(sk)->retrans_stamp = 0;
}

/* Run the kernel's write timer handler now, for @event. The handler is not
 * exported, but release_cb calls it for a timer that found the socket busy.
 */
static void fine_rto_run_write_timer(struct sock *sk, int event)
{
	struct inet_connection_sock *icsk = inet_csk(sk);
	u8 backoff = icsk->icsk_backoff;
	u32 rto = icsk->icsk_rto;

	inet_csk_reset_xmit_timer(sk, event, 0, TCP_RTO_MAX);
	if (!test_and_set_bit(TCP_WRITE_TIMER_DEFERRED, &sk->sk_tsq_flags))
		sock_hold(sk);
	tcp_prot.release_cb(sk);

	/* Left to double, icsk_rto would reach its ceiling within a second,
	 * and there the kernel gives up on a closed socket's data.
	 */
	icsk->icsk_rto = rto;
	icsk->icsk_backoff = backoff;
}

static void fine_rto_fire(struct fine_rto *st, u64 now_ns, u32 wait_us)
{
	struct tcp_sock *tp = tcp_sk(st->sk);
	u32 total_retrans = tp->total_retrans;
	int event = fine_rto_event(st);

	/* The kernel allows one probe to a flight. */
	if (event == ICSK_TIME_LOSS_PROBE)
		tp->tlp_high_seq = 0;
	if (event == ICSK_TIME_RETRANS)
		fine_rto_restart_deadline(st->sk);
	fine_rto_run_write_timer(st->sk, event);
	/* The end of RACK's reordering window is not a timeout. */
	if (st->dead || event == ICSK_TIME_REO_TIMEOUT)
		return;

	trace_fine_rto_timeout(st->sk, wait_us, st->backoff,
			       event == ICSK_TIME_LOSS_PROBE);
	if (event == ICSK_TIME_LOSS_PROBE)
		fine_rto_count(st->net, FINE_RTO_PROBES, 1);
	if (tp->total_retrans != total_retrans) {
		fine_rto_count(st->net, FINE_RTO_TIMEOUTS, 1);
		st->timeouts++;
		st->unproven += st->unproven < U8_MAX;
	}
	st->restart_ns = now_ns;
	st->backoff++;
	st->rand = get_random_u32();
}

static u64 fine_rto_due_ns(const struct fine_rto *st,
			   const struct sk_buff *head, u32 wait_us)
{
	const struct tcp_sock *tp = tcp_sk(st->sk);
	u32 quiet_us = fine_rto_quiet_us(st, wait_us);
	u64 due_ns, sacked_us;

	due_ns = max(head->skb_mstamp_ns + fine_rto_ns(wait_us),
		     st->restart_ns + fine_rto_ns(quiet_us));
	if (inet_csk(st->sk)->icsk_pending != ICSK_TIME_REO_TIMEOUT)
		return due_ns;

	sacked_us = tp->rack.mstamp + tp->rack.rtt_us;
	return min(due_ns, sacked_us * NSEC_PER_USEC +
			   fine_rto_ns(fine_rto_reorder_us(st)));
}

/* Returns when to look again. */
static u64 fine_rto_check_retransmit(struct fine_rto *st, u64 now_ns)
{
	const struct inet_connection_sock *icsk = inet_csk(st->sk);
	struct sk_buff *head = fine_rto_awaited(st);
	const struct tcp_sock *tp = tcp_sk(st->sk);
	u32 wait_us;
	u64 due_ns;

	if (!head)
		return FINE_RTO_NEVER;

	wait_us = fine_rto_wait_us(st);
	if (wait_us >= min(jiffies_to_usecs(icsk->icsk_rto), RTO_MAX_US)) {
		st->handed_over = true;
		fine_rto_count(st->net, FINE_RTO_HANDOVERS, !!st->backoff);
		return FINE_RTO_NEVER;
	}

	if (fine_rto_classic(st) && icsk->icsk_pending == ICSK_TIME_LOSS_PROBE)
		inet_csk_reset_xmit_timer(st->sk, ICSK_TIME_RETRANS,
					  icsk->icsk_rto, TCP_RTO_MAX);

	due_ns = fine_rto_due_ns(st, head, wait_us);
	if (due_ns > now_ns)
		return due_ns;

	/* Pacing is holding back what we would send. */
	if (tp->tcp_wstamp_ns > now_ns && !tcp_packets_in_flight(tp))
		return tp->tcp_wstamp_ns + fine_rto_ns(wait_us);

	/* A packet that has not left this host is not lost. Poll ever more
	 * slowly: a device that has stalled holds up every socket at once.
	 */
	if (skb_fclone_busy(st->sk, head)) {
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

	fine_rto_fire(st, now_ns, wait_us);
	return now_ns;
}

/* Returns when to look again. */
static u64 fine_rto_check_ack(struct fine_rto *st, u64 now_ns)
{
	struct tcp_sock *tp = tcp_sk(st->sk);

	if (!inet_csk_ack_scheduled(st->sk))
		st->ack_due_ns = FINE_RTO_NEVER;
	if (st->ack_due_ns > now_ns)
		return st->ack_due_ns;

	st->ack_due_ns = FINE_RTO_NEVER;
	tp->tcp_clock_cache = tcp_clock_ns();
	tp->tcp_mstamp = div_u64(tp->tcp_clock_cache, NSEC_PER_USEC);
	compat_tcp_send_ack(st->sk, tp->rcv_nxt);
	fine_rto_count(st->net, FINE_RTO_DELAYED_ACKS, 1);
	st->bulk = 0;
	return FINE_RTO_NEVER;
}

static bool fine_rto_alive(const struct fine_rto *st)
{
	return !st->dead && (BIT(st->sk->sk_state) & FINE_RTO_STATES);
}

static void fine_rto_service(struct fine_rto *st)
{
	u64 now_ns = tcp_clock_ns();
	u64 next_ns;

	st->busy_us = 0;
	/* A retransmission runs the hooks; they need not start the timer. */
	st->armed_ns = 0;
	do {
		if (!fine_rto_alive(st))
			return;
		next_ns = fine_rto_check_retransmit(st, now_ns);
	} while (next_ns <= now_ns);

	st->armed_ns = FINE_RTO_NEVER;
	fine_rto_wake_by(st, min(next_ns, fine_rto_check_ack(st, now_ns)));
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
	st->rand = get_random_u32();
}
