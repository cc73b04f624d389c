// SPDX-License-Identifier: GPL-2.0-only
/*
 * How wide a window to offer.
 *
 * A window cannot be taken back, so what one message leaves unused lets the
 * next begin with a burst. While flows compete, each therefore gets only what
 * it is sure to use, or its share of what its path holds.
 */
#include "sched.h"

#define RXC_YOUNG_PARTS		4U

/* Let the peer send at least @room more, from the next segment on. */
void rxc_window_offer(struct rxc_flow *f, u32 room)
{
	f->limit = rxc_later(f->limit, f->high + room);
}

/* The room at which a sender is as fast as with TCP's own window. */
static u32 rxc_window_ample(const struct rxc_flow *f)
{
	u32 room = RXC_INITIAL_SEGMENTS * f->mss + rxc_received(f);

	if (f->ended)
		return RXC_INITIAL_SEGMENTS * f->mss;
	if (f->history.peak > rxc_received(f))
		room = max(room, rxc_message_at_most(f) + rxc_floor(f));
	return room;
}

/* We begin to send. The host's own link paces requests, so as much as the size
 * of one may come back without credit.
 */
void rxc_window_turn(struct rxc_flow *f, const struct rxc_event *ev)
{
	rxc_message_turn(f);
	if (ev->may_hold)
		rxc_window_offer(f, min(ev->sending, rxc_window_ample(f)));
}

/* There is no point in room that the application does not make use of. */
static u32 rxc_window_within_tcp(const struct rxc_flow *f, u32 room)
{
	return max(min(room, rxc_span(f->high, f->tcp_edge)), rxc_floor(f));
}

/* For a flow that has the link to itself, or nearly. */
void rxc_window_open(struct rxc_flow *f)
{
	rxc_window_offer(f, rxc_window_within_tcp(f, rxc_window_ample(f)));
}

/* Room beyond the end of a message is free, as it is unlikely to be used. */
void rxc_window_top_up(struct rxc_flow *f)
{
	u32 rest = f->ended ? 0 : rxc_message_rest(f);

	if (f->ended || (rest && rest <= rxc_room(f)))
		rxc_window_offer(f, rest + rxc_floor(f));
}

/* Shares keep the port's queue short only if credit controls that queue. Where
 * a crowd or other traffic overflows the port, they would just yield the link.
 */
static bool rxc_windows_are_shares(const struct rxc_sched *s)
{
	bool overflows = rxc_wary(s) && (s->crowded || rxc_shared(s));

	return s->short_first && !overflows;
}

/* A sender with TSO may wait until it can send a third of its window at once.
 * While short messages go first, the flows share what the path holds, that
 * third and a slack. So they cannot queue much at the port. A flow that is not
 * yet bulk gets one part in RXC_YOUNG_PARTS at least, however many there are.
 */
static u32 rxc_window_share(const struct rxc_sched *s, const struct rxc_flow *f)
{
	u32 loop_us = (f->rtt_us + s->est.lasting_us) * 3 / 2 + s->est.slack_us;
	u32 pipe = rxc_bytes_in(s, loop_us) + f->mss;
	u32 flows = s->receiving + !f->receiving;
	u32 most = rxc_message_rest(f);

	/* Most answers are short, and would leave a wider window unused. */
	if (!most && !rxc_received(f))
		return rxc_floor(f);
	if (rxc_received(f) <= RXC_BULK_BYTES)
		flows = min(flows, RXC_YOUNG_PARTS);
	most = most ?: rxc_message_at_most(f) ?: pipe;
	return rxc_window_within_tcp(f, min(pipe / flows, most));
}

/* The room that the flow should have, given who else is in line. Twice what its
 * path holds keeps it busy while a grant is on its way.
 */
u32 rxc_window_wanted(const struct rxc_sched *s, const struct rxc_flow *f)
{
	u32 others = s->waiting - (f->line != RXC_NO_LINE);
	u32 pipe = 2 * rxc_bytes_in(s, rxc_loop_us(s, f)) + f->mss;
	bool slow = f->asked && rxc_slow(s, f);
	u32 rest = slow ? 0 : rxc_message_rest(f);
	u32 room, share;

	if (rxc_windows_are_shares(s) && !slow)
		return rxc_window_share(s, f);
	/* Flows that need no grant just now may yet send at the wrong time. */
	if (rxc_wary(s) || rxc_very_slow(s, f))
		others = max(others + 1, s->crowd) - 1;
	share = pipe / (others + 1);
	if (slow && share < rxc_floor(f))
		return f->mss;

	/* A lone flow's path may have grown. But bulk would fill the port. */
	if (!others && !(rxc_wary(s) && rxc_received(f) > RXC_BULK_BYTES))
		room = rest ?: rxc_window_ample(f);
	else if (rest)
		room = min(rest, pipe);
	else
		room = clamp(rxc_received(f) / 4, share, pipe);
	if (!rest)
		room = min3(room, rxc_window_ample(f),
			    rxc_message_at_most(f) ?: room);
	return rxc_window_within_tcp(f, room);
}

/* Bulk within its share gets its window in thirds. A sender with TSO would wait
 * for more than a smaller turn gives, and that wait would look like a queue.
 */
static bool rxc_window_in_thirds(const struct rxc_sched *s,
				 const struct rxc_flow *f)
{
	return rxc_windows_are_shares(s) && rxc_received(f) > RXC_BULK_BYTES;
}

/* The most that one turn adds. The port must hold that on top of its queue. */
static u32 rxc_quantum(const struct rxc_sched *s, const struct rxc_flow *f)
{
	u32 bytes = rxc_bytes_in(s, s->est.slack_us * 2 / 3);

	if (rxc_window_in_thirds(s, f))
		bytes = max(bytes, rxc_window_share(s, f) / 3 + f->mss);
	return max(bytes - bytes % f->mss, rxc_floor(f));
}

/* The room after the flow's next turn. */
u32 rxc_window_next(const struct rxc_sched *s, const struct rxc_flow *f)
{
	u32 wanted = rxc_window_wanted(s, f), room = rxc_room(f);
	u32 step;

	if (wanted <= room)
		return room;
	step = (wanted - room + f->mss - 1) / f->mss * f->mss;
	if (wanted == rxc_message_rest(f))
		step = wanted - room;
	return room + min(step, rxc_quantum(s, f));
}

/* Is it time for another turn? */
bool rxc_window_short(const struct rxc_sched *s, const struct rxc_flow *f)
{
	u32 wanted = rxc_window_wanted(s, f), room = rxc_room(f);
	u32 used = rxc_window_in_thirds(s, f) ? wanted / 3 : wanted / 2;

	if (f->asked && rxc_awaits_enough(s))
		return false;
	if (wanted == rxc_message_rest(f))
		return room < wanted;
	return room < min(wanted, rxc_floor(f)) ||
	       room + min(used, rxc_quantum(s, f)) <= wanted;
}

/* May the next segment be one whose ACK cannot wait? The scheduler learns of
 * data by its ACK, and would take a delay for a queue at the port. TCP delays
 * the ACK of a lone segment, and any while unread data shrinks its window.
 */
bool rxc_window_wants_ack(const struct rxc_flow *f)
{
	u32 rest = rxc_message_rest(f);

	if (rxc_room(f) < rxc_floor(f))
		return true;
	return f->state != RXC_IDLE &&
	       (f->unread || (rest ? rest <= f->mss : f->asked));
}

/* The window for the segment of @ev. Rounding is upwards, because the right
 * edge must never move back (RFC 9293, 3.8.6).
 */
u32 rxc_window_advertise(struct rxc_flow *f, const struct rxc_event *ev)
{
	u32 unit = 1U << f->scale;
	u32 window = (rxc_span(ev->ack, f->limit) + unit - 1) & -unit;
	u32 edge = ev->ack + min(window, ev->window);

	f->limit = rxc_later(f->limit, edge);
	if (f->edges[f->newest_edge] != (u16)edge) {
		f->newest_edge = (f->newest_edge + 1) % RXC_NR_EDGES;
		f->edges[f->newest_edge] = edge;
	}
	return edge - ev->ack;
}
