// SPDX-License-Identifier: GPL-2.0-only
/*
 * The states of a flow.
 *
 *	      a request                 its turn
 *	IDLE -----------> HELD --------------------.
 *	 ^ |                                       v
 *	 | | data     .-- WAITING <------------ GRANTED
 *	 | '----------'      |    short of room  ^  |
 *	 |                   '-------------------'  |
 *	 |                          its turn        |
 *	 '------------------------------------------'
 *	      the message ends, or the deadline passes
 *
 * A flow that finds the lines empty and the clock due has its turn at once. If
 * no crowd competes for the link, it then takes a lease: it stays IDLE with an
 * ample window, and reports to the link only now and then. There are no leases
 * while short messages go first.
 */
#include "sched.h"

/* Fewer flows than this are no incast: TCP's own recovery copes. */
#define RXC_MANY		6
/* They count as together within this time, or this many slacks. */
#define RXC_CROWD_NS		RXC_MS
#define RXC_CROWD_SLACKS	14
/* A crowd is remembered for longer than a stock sender's timeout. */
#define RXC_CROWDED_NS		(1000 * RXC_MS)
/* A lease covers the requests of this long. A later one may begin an incast. */
#define RXC_LEASE_NS		RXC_MS
/* If no request is answered for this long, the servers are not just pausing. */
#define RXC_PAUSE_NS		(4 * RXC_MS)
/* Data that comes this long after its grant waited for a stock timeout. */
#define RXC_TIMEOUT_NS		(150 * RXC_MS)
/* A window update that draws nothing is repeated ever more slowly, for longer
 * than the 50 ms that routing may take to avoid a failed link.
 */
#define RXC_REPEATS		18
#define RXC_REPEAT_US		4000U
/* After more identical ACKs, a firewall takes the connection for dying. */
#define RXC_IDENTICAL_ACKS	3

/* The caller has set the sizes and the round trip. */
void rxc_flow_init(struct rxc_flow *f, u32 high, u32 edge)
{
	INIT_LIST_HEAD(&f->node);
	f->line = RXC_NO_LINE;
	f->start = high;
	f->high = high;
	f->limit = edge;
	rxc_window_offer(f, rxc_floor(f));
}

static bool rxc_quiet(const struct rxc_sched *s)
{
	return !READ_ONCE(s->crowded) && !READ_ONCE(s->waiting) &&
	       !READ_ONCE(s->short_first);
}

/* While short messages go first, bulk waits as a matter of course. */
static unsigned int rxc_crowd_waiting(const struct rxc_sched *s)
{
	if (s->short_first)
		return s->waiting - s->lines[RXC_LINE_BULK].length;
	return s->waiting;
}

static u64 rxc_crowd_ns(const struct rxc_sched *s)
{
	return max(RXC_CROWD_NS, RXC_CROWD_SLACKS * rxc_slack_ns(s));
}

static void rxc_count_in_crowd(struct rxc_sched *s, struct rxc_flow *f)
{
	u64 keep_ns = rxc_wary(s) ? RXC_CROWDED_NS : 2 * rxc_crowd_ns(s);

	if (s->crowded && !rxc_crowd_waiting(s) &&
	    s->now_ns > s->crowded_ns + keep_ns) {
		WRITE_ONCE(s->crowded, false);
		s->newcomers = (struct rxc_history){};
	}
	if (s->now_ns - s->crowd_ns > rxc_crowd_ns(s)) {
		s->crowd_ns = s->now_ns;
		s->crowd = 0;
		s->crowd_losses = 0;
	}
	s->crowd += f->crowd_ns != (u32)s->crowd_ns;
	f->crowd_ns = s->crowd_ns;
}

/* For a flow that has to wait, or has @lost data. Waiting shows a crowd if many
 * wait at once, or if many are active and the port has lately overflowed.
 */
static void rxc_compete(struct rxc_sched *s, bool lost)
{
	unsigned int rivals = lost || rxc_wary(s) ? s->crowd : 0;

	if (max(rivals, rxc_crowd_waiting(s)) < (lost ? 2 : RXC_MANY))
		return;
	if (!s->crowded) {
		rxc_note(s, RXC_INCASTS);
		WRITE_ONCE(s->crowded, true);
	}
	s->crowded_ns = s->now_ns;
}

static enum rxc_line_id rxc_request_line(const struct rxc_sched *s,
					 const struct rxc_flow *f)
{
	if (rxc_slow(s, f))
		return RXC_LINE_SLOW;
	return rxc_message_at_most(f) <= f->mss ? RXC_LINE_SMALL :
						  RXC_LINE_LARGE;
}

static enum rxc_line_id rxc_window_line(const struct rxc_flow *f)
{
	return rxc_received(f) > RXC_BULK_BYTES ? RXC_LINE_BULK :
						  RXC_LINE_MESSAGE;
}

/* Say how many link bytes the flow's request may draw, or none once it has been
 * answered. Over the time that they usually take, they stand for a rate. It
 * takes three unanswered requests or more to stop the others.
 */
static void rxc_await(struct rxc_sched *s, struct rxc_flow *f, u64 bytes)
{
	u32 us = rxc_loop_us(s, f) + rxc_history(s, f)->think_us;

	s->awaited_mbit -= f->awaited_mbit;
	f->awaited_mbit = min_t(u64, div_u64(bytes * 8, us),
				s->est.rate_mbit / 2);
	s->awaited_mbit += f->awaited_mbit;
}

/* The flow's window stays open, but what comes through it is paid on arrival.
 * Answers that come at random collide less if each begins with one segment.
 */
static void rxc_idle(struct rxc_sched *s, struct rxc_flow *f)
{
	bool narrow = f->ended && rxc_slow(s, f);

	rxc_unlist(s, f);
	if (f->awaited_mbit)
		rxc_await(s, f, 0);
	rxc_window_offer(f, narrow ? f->mss + 1 : rxc_floor(f));
	if (f->ended && !narrow && rxc_admits_short(s))
		rxc_window_offer(f, RXC_SHORT_BYTES);
	f->credit = 0;
	f->blocked = false;
}

/* A sender leaves part of a segment unused until its message ends. If paid for
 * now, those parts would all come on top of the last turns of a long line.
 */
static u32 rxc_usable(const struct rxc_flow *f)
{
	u32 room = rxc_room(f), most = rxc_message_at_most(f);

	return room < most ? room - room % f->mss : most;
}

/* Widen the window to @room, and pay for what is likely to come through it. */
static void rxc_grant(struct rxc_sched *s, struct rxc_flow *f,
		      enum rxc_line_id id, u32 room)
{
	u32 cost;

	if (!f->timing && room > rxc_room(f)) {
		f->timing = true;
		f->mark = f->limit;
		f->mark_ns = s->now_ns;
	}
	rxc_window_offer(f, room);
	cost = rxc_link_bytes(f, rxc_usable(f));
	cost -= min(cost, f->credit);
	f->credit += cost;
	rxc_clock_charge(s, cost, false);
	rxc_line_charge(s, id, cost);
	if (f->asked)
		rxc_await(s, f, f->credit);
	rxc_window_top_up(f);
	rxc_note(s, RXC_GRANTS);
}

/* Give the flow time to use its window, and more after each missed deadline. */
static void rxc_set_deadline(struct rxc_sched *s, struct rxc_flow *f)
{
	u32 us = f->rtt_us + s->est.delay_us + 2 * s->est.slack_us;

	if (f->asked)
		us += 2 * rxc_history(s, f)->think_us;
	us = max(min(us << min_t(u8, f->repeats, 8), RXC_REPEAT_US), us);
	rxc_deadline_set(s, f, RXC_GRANTED, us);
}

/* A flow in mid-message is either in line or has a deadline. */
static void rxc_place(struct rxc_sched *s, struct rxc_flow *f)
{
	if (!rxc_window_short(s, f)) {
		rxc_set_deadline(s, f);
	} else if (f->state != RXC_WAITING) {
		rxc_line_join(s, f, RXC_WAITING, rxc_window_line(f));
		rxc_compete(s, false);
	}
}

/* A slow server's request is paced by the mean size of its first window. The
 * clock can book that if the answer comes soon. A later one pays on arrival.
 */
static void rxc_pace_request(struct rxc_sched *s, struct rxc_flow *f)
{
	const struct rxc_history *h = rxc_history(s, f);
	u32 cost;

	rxc_window_offer(f, rxc_window_wanted(s, f));
	cost = h->known ? min(rxc_room(f), h->mean + 1) : rxc_room(f);
	cost = rxc_link_bytes(f, cost);
	if (!rxc_very_slow(s, f)) {
		f->credit = cost;
		rxc_clock_charge(s, cost, false);
	}
	cost = div_u64((u64)cost * RXC_LOAD_FULL, s->est.slow_load);
	rxc_line_charge(s, RXC_LINE_SLOW, cost);
	/* Chance alone must not reach the bound on what is awaited. */
	rxc_await(s, f, cost - cost / 5);
	rxc_set_deadline(s, f);
}

/* Let a request leave, with the first window of its answer. */
static void rxc_clear_request(struct rxc_sched *s, struct rxc_flow *f)
{
	enum rxc_line_id id = rxc_request_line(s, f);

	if (f->line != RXC_NO_LINE)
		id = f->line;
	rxc_unlist(s, f);
	f->asked = true;
	f->timing = true;
	f->mark = f->high;
	f->mark_ns = s->now_ns;
	f->repeats = 0;
	s->silent_ns = s->silent_ns ?: s->now_ns;
	if (rxc_quiet(s))
		rxc_window_open(f);
	if (id == RXC_LINE_SLOW) {
		rxc_pace_request(s, f);
	} else {
		rxc_grant(s, f, id, rxc_window_next(s, f));
		rxc_place(s, f);
	}
}

/* Holding a request protects nothing if its answer is no larger than itself. */
static bool rxc_worth_holding(const struct rxc_flow *f,
			      const struct rxc_event *ev)
{
	u32 answer = max(f->history.peak, rxc_received(f));

	if (!f->history.known && !rxc_received(f) && !f->spoke)
		answer = rxc_floor(f);
	return ev->may_hold && answer > ev->sending;
}

/* Returns false to hold the segment. TCP tries again at each write and ACK. */
static bool rxc_on_sending(struct rxc_sched *s, struct rxc_flow *f,
			   const struct rxc_event *ev)
{
	enum rxc_line_id id;
	bool hold;

	if (f->state == RXC_HELD) {
		if (ev->may_hold && f->line != RXC_NO_LINE)
			return false;
		if (ev->overdue)
			rxc_note(s, RXC_HOLD_TIMEOUTS);
		rxc_clear_request(s, f);
		return true;
	}
	/* A request that has had its turn, or a further piece of one. */
	if (f->cleared || (f->asked && f->state != RXC_IDLE)) {
		f->cleared = false;
		return true;
	}

	/* While a message is arriving, its window is all the control needed. */
	hold = rxc_worth_holding(f, ev) && (f->state == RXC_IDLE || f->repeats);
	rxc_window_turn(f, ev);
	id = rxc_request_line(s, f);
	/* One segment for each of a few flows needs no credit. */
	if (hold && f->lease_ns && id == RXC_LINE_SMALL && rxc_quiet(s) &&
	    s->crowd < RXC_MANY) {
		f->lease_ns = s->now_ns;
		hold = false;
	}
	if (!hold) {
		if (rxc_quiet(s) && f->state == RXC_IDLE)
			rxc_window_open(f);
		return true;
	}

	rxc_unlist(s, f);
	f->credit = 0;
	if (rxc_line_open(s, id)) {
		rxc_clear_request(s, f);
		return true;
	}
	rxc_line_join(s, f, RXC_HELD, id);
	rxc_compete(s, false);
	rxc_note(s, id == RXC_LINE_SLOW ? RXC_PACED_REQUESTS :
					  RXC_HELD_REQUESTS);
	return false;
}

/* Data that left after @since_ns was lost. The port overflowed if it has had a
 * queue since then, or if many flows lose data together.
 */
static void rxc_on_loss(struct rxc_sched *s, u64 since_ns)
{
	rxc_note(s, RXC_LOSSES);
	if (++s->crowd_losses >= RXC_MANY || s->est.queued_ns >= since_ns)
		rxc_estimate_overflow(s);
	rxc_compete(s, true);
}

/* For the first data that needed the timed grant. */
static void rxc_on_marked_data(struct rxc_sched *s, struct rxc_flow *f)
{
	u64 delay_ns = min(s->now_ns - f->mark_ns, RXC_TIMEOUT_NS);
	u32 delay_us = div_u64(delay_ns, RXC_US);
	bool thinks = f->asked && rxc_slow(s, f), was_late = f->late;

	f->timing = false;
	f->rtt_us = min(f->rtt_us, delay_us);
	delay_us -= f->rtt_us;
	s->answered_ns = max(s->answered_ns, f->mark_ns);
	s->silent_ns = 0;
	/* A timeout is a loss, unless this server is always so late. Among many
	 * messages, it is more likely a new one after an end that went unseen.
	 */
	f->late = delay_ns == RXC_TIMEOUT_NS;
	if (f->late && !was_late &&
	    (!s->short_first || s->crowded || f->asked)) {
		rxc_on_loss(s, f->mark_ns);
		return;
	}
	if (!thinks && !f->late)
		rxc_estimate_delay(s, f->mark_ns, delay_us);
	if (f->asked)
		rxc_message_timed(s, f, rxc_span(s->est.delay_us, delay_us));
}

/* What the segments of @ev took on the link. In a gap, go by their number. */
static u32 rxc_arrived_bytes(const struct rxc_flow *f,
			     const struct rxc_event *ev)
{
	u32 most = ev->segments * f->mss;

	if (!f->gap)
		most = min(most, rxc_span(f->high, ev->high));
	return most + ev->segments * f->header;
}

/* A long transfer beside a few others is left to TCP. A message that begins now
 * is too, unless it may be the first of a crowd that the port cannot take.
 */
static bool rxc_may_lease(const struct rxc_sched *s, const struct rxc_flow *f)
{
	if (s->short_first)
		return false;
	if (rxc_received(f) > RXC_BULK_BYTES && !f->ended)
		return !s->crowded_ns ||
		       s->now_ns > s->crowded_ns + RXC_CROWDED_NS;
	return rxc_quiet(s) &&
	       (f->ended || f->lease_ns ||
		(s->crowd < RXC_MANY && !rxc_wary(s) &&
		 s->clock_ns <= s->now_ns + rxc_slack_ns(s)));
}

/* The message has advanced. If it has just @outgrown its credit, it will likely
 * use the rest of its window too.
 */
static void rxc_proceed(struct rxc_sched *s, struct rxc_flow *f, bool outgrown)
{
	bool lease = rxc_may_lease(s, f);

	f->lease_ns = lease ? s->now_ns : 0;
	if (f->ended) {
		/* Refunds come in bursts, as very slow answers do already. */
		if (rxc_very_slow(s, f))
			f->credit = f->history.known ? f->credit * 3 / 4 : 0;
		rxc_clock_refund(s, f->credit);
		rxc_message_ended(s, f);
	}
	if (lease)
		rxc_window_open(f);
	if (f->ended || lease) {
		rxc_idle(s, f);
		f->timing = false;
		return;
	}

	rxc_window_top_up(f);
	if (outgrown && rxc_received(f) > f->history.peak)
		rxc_grant(s, f, rxc_window_line(f), 0);
	if (rxc_line_open(s, rxc_window_line(f)) && rxc_window_short(s, f))
		rxc_grant(s, f, rxc_window_line(f), rxc_window_next(s, f));
	rxc_place(s, f);
}

/* Is data now arriving right behind what seemed the end of a bulk message? TCP
 * leaves such short segments where it has split a large packet.
 */
static bool rxc_end_was_false(const struct rxc_sched *s,
			      const struct rxc_flow *f)
{
	return f->state == RXC_IDLE && f->ended &&
	       rxc_received(f) > RXC_BULK_BYTES &&
	       s->now_ns < f->heard_ns + rxc_slack_ns(s);
}

static void rxc_on_data(struct rxc_sched *s, struct rxc_flow *f,
			const struct rxc_event *ev)
{
	bool had_gap = f->gap, news = rxc_span(f->high, ev->high);
	u32 cost = rxc_arrived_bytes(f, ev), paid;

	/* Nobody used the refund, so paying again would leave the link idle. */
	if (news && s->short_first && !s->waiting && rxc_end_was_false(s, f))
		f->credit = rxc_link_bytes(f, rxc_usable(f));
	rxc_estimate_arrived(s, cost);
	paid = min(cost, f->credit);
	f->credit -= paid;
	if (cost > paid)
		rxc_clock_charge(s, cost - paid, true);
	if (f->timing && rxc_span(f->mark, ev->high))
		rxc_on_marked_data(s, f);
	rxc_message_arrived(s, f, ev, s->now_ns);
	if (f->gap && !had_gap)
		rxc_on_loss(s, s->now_ns - min(s->now_ns, RXC_CROWD_NS));
	if (!news)
		return;

	rxc_short_notice(s, f);
	if (f->awaited_mbit)
		rxc_await(s, f, 0);
	f->asked = false;
	f->blocked = false;
	f->repeats = 0;
	/* With data unread, a close would discard a request that is held. */
	if (f->state == RXC_HELD)
		rxc_deadline_set(s, f, RXC_HELD, 0);
	else
		rxc_proceed(s, f, paid && cost > paid);
}

/* Returns false if the segment of @ev is to be held. */
bool rxc_sched_event(struct rxc_sched *s, struct rxc_flow *f,
		     const struct rxc_event *ev, u64 now_ns)
{
	s->now_ns = now_ns;
	if (ev->segments) {
		f->unread = rxc_span(f->tcp_edge, ev->ack + ev->window) <
			    rxc_span(f->high, ev->high) / 2;
		rxc_short_update(s, f);
	}
	f->tcp_edge = ev->ack + ev->window;
	rxc_count_in_crowd(s, f);
	/* Bytes from before this period would make the link seem faster. */
	if (f->lease_ns >= s->est.period_ns)
		s->est.period_bytes += f->leased;
	f->leased = 0;

	if (ev->segments)
		rxc_on_data(s, f, ev);
	else if (ev->sending)
		rxc_short_notice(s, f);
	return !ev->sending || rxc_on_sending(s, f, ev);
}

/* The lease shows that the link had room for an answer like the last. That says
 * nothing of a far larger one, if the flow has lately had such.
 */
static bool rxc_lease_covers_request(const struct rxc_flow *f, u64 now_ns)
{
	return now_ns < f->lease_ns + RXC_LEASE_NS &&
	       f->history.peak / 2 <= rxc_received(f) + f->mss;
}

/* Deal with an event without the link, if that can be done. This needs no lock
 * and writes only to the flow, which must be IDLE. The segment is never held.
 */
bool rxc_sched_alone(const struct rxc_sched *s, struct rxc_flow *f,
		     const struct rxc_event *ev, u64 now_ns)
{
	bool leased = f->lease_ns && rxc_quiet(s);
	u32 cost = rxc_arrived_bytes(f, ev);

	if (ev->segments &&
	    (!leased || f->leased + cost > RXC_LEASE_BYTES ||
	     (ev->high != ev->ack && !f->gap) ||
	     rxc_message_after_silence(f, now_ns)))
		return false;
	if (ev->sending && !(leased && rxc_lease_covers_request(f, now_ns)) &&
	    (rxc_worth_holding(f, ev) || (ev->segments && ev->may_hold)))
		return false;

	f->tcp_edge = ev->ack + ev->window;
	f->leased += cost;
	if (ev->segments)
		rxc_message_arrived(s, f, ev, now_ns);
	if (ev->sending)
		rxc_window_turn(f, ev);
	if (ev->segments || (ev->sending && rxc_quiet(s)))
		rxc_window_open(f);
	return true;
}

/* A request is unanswered. Go on awaiting it while all servers may be pausing:
 * that is until a later grant draws data, or the pause is too long.
 */
static enum rxc_action rxc_request_expired(struct rxc_sched *s,
					   struct rxc_flow *f)
{
	bool narrow = rxc_room(f) < rxc_floor(f);

	f->credit = 0;
	if (s->answered_ns < f->mark_ns &&
	    s->now_ns - (s->silent_ns ?: f->mark_ns) < RXC_PAUSE_NS) {
		rxc_set_deadline(s, f);
		return RXC_DO_NOTHING;
	}
	rxc_note(s, RXC_EXPIRED_GRANTS);
	rxc_idle(s, f);
	return narrow ? RXC_SEND_UPDATE : RXC_DO_NOTHING;
}

/* A message has fallen silent. It may have ended unnoticed, or our update was
 * lost. Or segments were lost, and only more room draws the data that shows it.
 */
static enum rxc_action rxc_grant_expired(struct rxc_sched *s,
					 struct rxc_flow *f)
{
	bool widen = rxc_room(f) < 2 * rxc_floor(f) && f->repeats == 1;
	bool repeat = f->blocked && f->repeats < RXC_REPEATS;

	if (!f->repeats++)
		rxc_note(s, RXC_EXPIRED_GRANTS);
	f->credit = 0;
	/* If TCP's own window is narrower, the application is not reading. */
	if (!rxc_span(f->limit, f->tcp_edge) ||
	    (!widen && !repeat && f->repeats > 1)) {
		rxc_idle(s, f);
		return RXC_DO_NOTHING;
	}
	if (widen) {
		rxc_grant(s, f, RXC_LINE_MESSAGE, rxc_room(f) + rxc_floor(f));
	} else if (repeat) {
		f->limit += !(f->repeats % RXC_IDENTICAL_ACKS);
		rxc_note(s, RXC_REPEATED_UPDATES);
	}
	rxc_set_deadline(s, f);
	return widen || repeat ? RXC_SEND_UPDATE : RXC_DO_NOTHING;
}

/* Serve the flow that rxc_next_due() has named. */
enum rxc_action rxc_sched_serve(struct rxc_sched *s, struct rxc_flow *f)
{
	if (f->line != RXC_NO_LINE)
		s->est.period_waited |= 1 << f->line;
	if (f->line != RXC_NO_LINE && f->line != RXC_LINE_SLOW)
		s->est.epoch_waited = true;

	switch (f->state) {
	case RXC_HELD:
		rxc_clear_request(s, f);
		f->cleared = true;
		return RXC_SEND_REQUEST;
	case RXC_WAITING:
		if (!rxc_window_short(s, f)) {
			rxc_set_deadline(s, f);
			return RXC_DO_NOTHING;
		}
		f->blocked |= rxc_room(f) < rxc_floor(f);
		rxc_grant(s, f, f->line, rxc_window_next(s, f));
		rxc_unlist(s, f);
		rxc_place(s, f);
		return RXC_SEND_UPDATE;
	default:
		return f->asked ? rxc_request_expired(s, f) :
				  rxc_grant_expired(s, f);
	}
}

void rxc_sched_leave(struct rxc_sched *s, struct rxc_flow *f)
{
	rxc_clock_refund(s, f->credit);
	rxc_idle(s, f);
}
