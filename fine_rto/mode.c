// SPDX-License-Identifier: GPL-2.0-only
/*
 * A connection's mode: what it takes silence to mean.
 *
 *	        progress             mark
 *	COLD ------------> CLEAR ------------> MARKED
 *	                   ^ ^ ^                 | | ^
 *	                   | | '- quiet flights -' | | a late ACK, with
 *	                   | |       loss, in any  | | earlier evidence
 *	          progress | |               mode  v |
 *	                   | '-- quiet flights, -- LOSSY
 *	                   |     or a late ACK
 *	                KERNEL <-- the kernel's timeout, in any mode
 *
 *		RTO	then		retries		a peer's delayed ACK
 *	COLD	long	probe once	double		is not expected
 *	CLEAR	long	probe		double		is waited for
 *	MARKED	long	probe		double		is not
 *	LOSSY	short	declare lost	stay close	is not
 *	KERNEL	the kernel's timer alone, until something is acknowledged
 *
 * Each function below is one transition. hooks.c calls them, and policy.c acts
 * on the result.
 */
#include "internal.h"
#include "trace.h"

/* A mark or a loss is evidence for this many flights. A sender in an incast
 * meets one in most rounds, and has few flights in each.
 */
#define FINE_RTO_EVIDENCE_FLIGHTS	16

const char *fine_rto_mode_name(enum fine_rto_mode mode)
{
	static const char * const names[] = {
		[FINE_RTO_COLD] = "cold",
		[FINE_RTO_CLEAR] = "clear",
		[FINE_RTO_MARKED] = "marked",
		[FINE_RTO_LOSSY] = "lossy",
		[FINE_RTO_KERNEL] = "kernel",
	};

	return names[mode];
}

static void fine_rto_enter(struct fine_rto *st, enum fine_rto_mode mode)
{
	if (st->mode == mode)
		return;
	trace_fine_rto_mode(st->sk, fine_rto_mode_name(st->mode),
			    fine_rto_mode_name(mode));
	WRITE_ONCE(st->mode, mode);
	fine_rto_update_watch(st);
}

static void fine_rto_enter_congested(struct fine_rto *st,
				     enum fine_rto_mode mode)
{
	st->evidence = FINE_RTO_EVIDENCE_FLIGHTS;
	fine_rto_enter(st, mode);
}

void fine_rto_on_progress(struct fine_rto *st)
{
	/* Not before: any Linux answers a first flight at once. */
	if (st->mode == FINE_RTO_COLD)
		st->delay_us = fine_rto_dest_delay_us(st);
	if (st->mode == FINE_RTO_COLD || st->mode == FINE_RTO_KERNEL)
		fine_rto_enter(st, FINE_RTO_CLEAR);
}

void fine_rto_on_mark(struct fine_rto *st)
{
	if (st->mode != FINE_RTO_LOSSY && st->mode != FINE_RTO_KERNEL)
		fine_rto_enter_congested(st, FINE_RTO_MARKED);
}

/* Resent data was acknowledged, and nothing says yet that it arrived twice. */
void fine_rto_on_loss(struct fine_rto *st)
{
	if (st->mode != FINE_RTO_LOSSY)
		fine_rto_count(st->net, FINE_RTO_LOSSY_ENTRIES, 1);
	st->was_congested = fine_rto_congested(st);
	fine_rto_dest_set_tries(st, st->backoff + 1);
	fine_rto_enter_congested(st, FINE_RTO_LOSSY);
}

/* It did arrive twice, so that was no loss. Earlier evidence still stands. */
void fine_rto_on_late_ack(struct fine_rto *st)
{
	if (st->mode != FINE_RTO_LOSSY)
		return;
	fine_rto_enter(st, st->was_congested ? FINE_RTO_MARKED :
					       FINE_RTO_CLEAR);
}

void fine_rto_on_quiet_flight(struct fine_rto *st)
{
	st->evidence -= !!st->evidence;
	if (!st->evidence && fine_rto_congested(st))
		fine_rto_enter(st, FINE_RTO_CLEAR);
}

void fine_rto_on_kernel_timeout(struct fine_rto *st)
{
	if (st->silence_us && st->mode != FINE_RTO_KERNEL) {
		fine_rto_count(st->net, FINE_RTO_HANDOVERS, 1);
		/* The kernel's limits on retries count from its own first. */
		tcp_priv_restart_retry_clock(st->sk);
	}
	fine_rto_enter(st, FINE_RTO_KERNEL);
}
