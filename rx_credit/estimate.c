// SPDX-License-Identifier: GPL-2.0-only
/*
 * How fast the link is. The configured or nominal speed is only a first guess.
 *
 * Two things are measured: the rate at which data arrives, and how much longer
 * than a round trip a grant takes to draw data. That delay may be our queue at
 * the port. It may as well be other traffic's, or the host's own way out. So
 * its absence proves that there is room, and its presence proves little:
 *
 *	no queue, and flows wait	the clock gains up to an eighth
 *	more arrives than the rate	the rate rises to that
 *	the guess has proved too low	the rate rises without further proof
 *	a queue				the clock loses up to an eighth
 *	a queue that this cannot drain	is not ours: the clock gains a half,
 *					unless the port has lately overflowed
 *	a queue and a loss		the rate falls to the most that arrived
 *
 * The last is the only large step down. It does not yield to other traffic,
 * because it never goes below what credit has lately received.
 */
#include "sched.h"

/* The slack is half of the 18 KB that the shallowest ports have, and what
 * DCTCP's least threshold lets pass. Faster ports are deeper in proportion.
 */
#define RXC_SLACK_BYTES		(6 * 1514U)
#define RXC_SLACK_US		30U

#define RXC_GAIN_ONE		1024
/* In each epoch, it may rise by one for this much of the slack. */
#define RXC_GAIN_STEP_US	15
#define RXC_GAIN_LEAST		(RXC_GAIN_ONE / 32)
#define RXC_GAIN_MOST		(RXC_GAIN_ONE / 8)
#define RXC_GAIN_SHARED		(RXC_GAIN_ONE / 2)

/* A period is long beside the batches in which a card delivers packets. */
#define RXC_PERIOD_SLACKS	4
#define RXC_PERIOD_US		250U
#define RXC_PEAK_NS		(1000 * RXC_MS)
/* A delay that was measured this long ago says nothing of the present. */
#define RXC_STALE_NS		(4 * RXC_MS)
/* Time to drain a millisecond of queue. One that outlasts it is foreign, */
#define RXC_DRAIN_NS		(8 * RXC_MS)
/* and is put to that test again when it has gone, or after this long. */
#define RXC_SHARED_NS		(100 * RXC_MS)
/* An overflow costs stock senders 200 ms, so it is remembered for long. */
#define RXC_WARY_NS		(60000 * RXC_MS)
/* One overflow takes the rate no lower than this part of the first guess. */
#define RXC_MOST_CUT		32
/* So many waiting messages can use the half that slow answers leave idle. */
#define RXC_LONG_LINE		24
#define RXC_NO_DELAY		(~0U)

static void rxc_set_pace(struct rxc_estimate *e, u32 rate_mbit, s32 gain)
{
	e->rate_mbit = clamp(rate_mbit, 1U, RXC_MAX_RATE_MBIT);
	e->slack_us = max(RXC_SLACK_BYTES * 8 / e->rate_mbit, RXC_SLACK_US);
	e->gain = gain;
	e->pace_mbit = max(e->rate_mbit * (RXC_GAIN_ONE + gain) / RXC_GAIN_ONE,
			   1U);
}

/* Probing a rate that is right only fills the port, so the gain is slow. */
static s32 rxc_most_gain(const struct rxc_estimate *e)
{
	s32 step = e->slack_us / RXC_GAIN_STEP_US;

	return clamp(e->gain + step, RXC_GAIN_LEAST, RXC_GAIN_MOST);
}

/* A @rate_mbit of 0 is unknown. */
void rxc_estimate_init(struct rxc_sched *s, u32 rate_mbit)
{
	s->est = (struct rxc_estimate) {
		.told_mbit = rate_mbit,
		.least_mbit = rate_mbit ?: RXC_GUESS_MBIT,
		.slow_load = RXC_LOAD_FULL / 2,
		.epoch_us = RXC_NO_DELAY,
		.standing_us = RXC_NO_DELAY,
	};
	rxc_set_pace(&s->est, s->est.least_mbit, 0);
}

static bool rxc_delay_stale(const struct rxc_sched *s)
{
	return s->now_ns - s->est.epoch_ns >
	       RXC_STALE_NS + 2 * s->est.delay_us * RXC_US;
}

/* Answers that come at random need a port that is half idle, and the messages
 * in line fill the other half. If there are none, those answers may have more.
 */
static void rxc_share_with_slow(struct rxc_sched *s, u32 length_us)
{
	struct rxc_estimate *e = &s->est;

	if (s->lines[RXC_LINE_MESSAGE].length > RXC_LONG_LINE ||
	    e->period_waited & 1 << RXC_LINE_BULK)
		e->slow_load = max(e->slow_load - 1U, RXC_LOAD_FULL / 2);
	else if (e->period_waited & 1 << RXC_LINE_SLOW)
		e->slow_load = min(e->slow_load + length_us / RXC_PERIOD_US,
				   RXC_LOAD_FULL);
}

/* @mbit has arrived in the period that ends now. One period alone may hold what
 * piled up while this host was busy, so each rule goes by the last two.
 */
static void rxc_end_period(struct rxc_sched *s, u32 mbit)
{
	struct rxc_estimate *e = &s->est;
	u32 peak = max(e->peak_mbit[0], e->peak_mbit[1]);
	u32 least = max(e->least_mbit, peak - peak / 8);
	u32 rate = max(e->rate_mbit, min(mbit, e->last_mbit));
	bool blind = e->period_waited && rxc_delay_stale(s);

	/* The ACKs of loss recovery come in bursts, and overstate the rate. */
	if (rxc_wary(s) && e->delay_us > e->slack_us && !rxc_delay_stale(s))
		rate = e->rate_mbit;
	if (rate - e->rate_mbit > e->rate_mbit / 16)
		rxc_note(s, RXC_RATE_RAISES);
	/* Behind our own queue, what arrives is all that the link can carry. */
	if (e->queued_ns >= e->period_ns && !rxc_shared(s))
		rate = min(rate, max3(mbit, e->last_mbit, least));
	rxc_set_pace(e, rate, blind ? rxc_most_gain(e) : e->gain);

	if (s->now_ns - e->peak_ns > RXC_PEAK_NS) {
		e->peak_ns = s->now_ns;
		e->peak_mbit[1] = e->peak_mbit[0];
		e->peak_mbit[0] = 0;
	}
	e->peak_mbit[0] = max(e->peak_mbit[0], (mbit + e->last_mbit) / 2);
	e->last_mbit = mbit;
}

static u32 rxc_period_us(const struct rxc_estimate *e)
{
	return max(RXC_PERIOD_SLACKS * e->slack_us, RXC_PERIOD_US);
}

/* So far in this period. The silence after a burst says nothing of the link. */
static u32 rxc_period_mbit(const struct rxc_sched *s)
{
	u32 ns = clamp_t(u64, s->now_ns - s->est.period_ns, rxc_slack_ns(s),
			 2 * rxc_period_us(&s->est) * RXC_US);

	return min_t(u64, div_u64(s->est.period_bytes * 8000, ns),
		     RXC_MAX_RATE_MBIT);
}

void rxc_estimate_arrived(struct rxc_sched *s, u32 bytes)
{
	struct rxc_estimate *e = &s->est;

	if (s->now_ns - e->period_ns >= rxc_period_us(e) * RXC_US) {
		rxc_share_with_slow(s, rxc_period_us(e));
		rxc_end_period(s, rxc_period_mbit(s));
		e->period_ns = s->now_ns;
		e->period_bytes = 0;
		e->period_waited = 0;
	}
	e->period_bytes += bytes;
}

/* Returns how much of the last epoch's delay may be our own queue. It is tested
 * by draining it, for as long as it keeps falling.
 */
static u32 rxc_own_queue_us(struct rxc_sched *s)
{
	struct rxc_estimate *e = &s->est;
	bool retest = e->shared_ns &&
		      (!rxc_shared(s) || e->delay_us <= 2 * e->slack_us);

	e->foreign_us = retest ? 0 : min(e->foreign_us, e->delay_us);
	if (retest)
		e->shared_ns = 0;
	if (retest || rxc_delay_stale(s) ||
	    e->delay_us + e->slack_us / 2 < e->standing_us)
		e->short_ns = s->now_ns;
	e->standing_us = min(e->standing_us, e->delay_us);
	if (s->now_ns - e->short_ns > RXC_DRAIN_NS) {
		e->foreign_us = e->standing_us;
		if (!e->shared_ns && e->foreign_us > 2 * e->slack_us)
			e->shared_ns = s->now_ns + RXC_SHARED_NS;
	} else if (e->delay_us - e->foreign_us > e->slack_us / 2) {
		return e->delay_us - e->foreign_us;
	}
	e->short_ns = s->now_ns;
	e->standing_us = RXC_NO_DELAY;
	return e->delay_us - e->foreign_us;
}

/* Steer our queue towards half a slack, over the next few epochs. While there
 * is hardly any, the steps add up: they make up for credit that goes unused.
 */
static void rxc_end_epoch(struct rxc_sched *s, u32 length_us)
{
	struct rxc_estimate *e = &s->est;
	s32 aim_us = e->slack_us / 2, queue_us = rxc_own_queue_us(s);
	s32 gain = (aim_us - queue_us) * (RXC_GAIN_ONE / 2) / (s32)length_us;

	if (gain > 0 && !e->epoch_waited)
		gain = 0;
	else if (queue_us < aim_us / 2)
		gain = gain / 2 + max(e->gain, 0) * e->epoch_waited;
	else if (gain > 0)
		gain = max(gain, e->gain) / 2;
	/* A rate that is a little high leaves a queue that gentle steps never
	 * drain. It must not pass for foreign before the full brake was tried.
	 */
	if (s->now_ns - e->short_ns > RXC_DRAIN_NS / 2)
		gain = -RXC_GAIN_MOST;
	gain = clamp(gain, -RXC_GAIN_MOST, rxc_most_gain(e));
	/* Once the first guess has proved too low, search until an overflow. */
	if (gain > 0 && !e->wary_ns && e->rate_mbit * 15 / 16 > e->told_mbit) {
		e->rate_mbit += e->rate_mbit / (e->queued_ns ? 32 : 8);
		rxc_note(s, RXC_RATE_RAISES);
	}
	/* Behind a foreign queue, delay cannot show a rate to be too low. */
	if (rxc_shared(s) && e->delay_us > e->slack_us)
		gain = rxc_wary(s) ? 0 : RXC_GAIN_SHARED;
	if (queue_us > 2 * aim_us)
		e->queued_ns = s->now_ns;
	rxc_set_pace(e, e->rate_mbit, gain);
}

/* A grant has drawn data, @delay_us later than its round trip explains. The
 * least such delay in an epoch is the queue's, and the rest is the senders'.
 * An epoch lasts until a grant from within it has shown its effect.
 */
void rxc_estimate_delay(struct rxc_sched *s, u64 granted_ns, u32 delay_us)
{
	struct rxc_estimate *e = &s->est;
	u64 length_ns = min(s->now_ns - e->epoch_ns, RXC_PEAK_NS);

	e->epoch_us = min3(e->epoch_us, delay_us, RXC_MAX_QUEUE_US);
	if (granted_ns < e->epoch_ns || length_ns < 2 * rxc_slack_ns(s))
		return;
	e->delay_us = e->epoch_us;
	rxc_end_epoch(s, div_u64(length_ns, RXC_US));
	e->lasting_us = clamp(e->lasting_us, e->foreign_us, e->delay_us);
	e->epoch_ns = s->now_ns;
	e->epoch_us = RXC_NO_DELAY;
	e->epoch_waited = false;
}

/* A burst may overflow the port before any period has measured it. */
void rxc_estimate_overflow(struct rxc_sched *s)
{
	struct rxc_estimate *e = &s->est;
	u32 peak = max3(e->peak_mbit[0], e->peak_mbit[1], e->last_mbit);

	peak = max3(peak, rxc_period_mbit(s), e->told_mbit / RXC_MOST_CUT);
	e->slow_load = RXC_LOAD_FULL / 2;
	e->wary_ns = s->now_ns + RXC_WARY_NS;
	e->least_mbit = min(e->least_mbit, peak - peak / 8);
	if (peak < e->rate_mbit - e->rate_mbit / 16)
		rxc_note(s, RXC_RATE_CUTS);
	rxc_set_pace(e, min(e->rate_mbit, peak), min(e->gain, 0));
}
