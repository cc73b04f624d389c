// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where a flow's message ends, and what the next will be like.
 *
 * TCP has no messages, so these are guesses. A wrong one wastes a grant or lets
 * two segments come without credit. It never leaves a sender without room.
 */
#include "sched.h"

/* Data after this long a silence, and two round trips, is a new message. */
#define RXC_SILENCE_NS		RXC_MS
#define RXC_ODD_THINK_US	4000U
/* Sizes are counted up to here, so that no sum of them overflows. */
#define RXC_MOST_BYTES		(64 * 1024 * 1024U)

static void rxc_history_add(struct rxc_history *h, u32 size)
{
	u32 change = max(size, h->last) - min(size, h->last);

	if (h->known)
		h->steady = change <= size / 64;
	h->mean = h->known ? h->mean - h->mean / 4 + size / 4 : size;
	h->peak = max(size, h->peak - (h->peak + 63) / 64);
	h->last = size;
	h->known = true;
}

/* One message does not say whether sizes vary, but those of other flows do. */
void rxc_message_ended(struct rxc_sched *s, struct rxc_flow *f)
{
	if (f->history.known)
		return;
	rxc_history_add(&s->newcomers, rxc_received(f));
	f->history.steady = s->newcomers.steady;
	if (!f->history.steady)
		f->history.peak = min(s->newcomers.peak, 4 * rxc_received(f));
}

/* An answer began @think_us later than the path explains. */
void rxc_message_timed(struct rxc_sched *s, struct rxc_flow *f, u32 think_us)
{
	struct rxc_history *h = f->history.known ? &f->history : &s->newcomers;

	/* One odd answer says little of the next. */
	think_us = min(think_us, 2 * h->think_us + RXC_ODD_THINK_US);
	h->think_us = (3 * h->think_us + think_us) / 4;
	f->history.think_us = h->think_us;
}

static void rxc_message_begin(struct rxc_flow *f)
{
	rxc_history_add(&f->history, rxc_received(f));
	f->start = f->high;
	f->ended = false;
}

/* We begin to send, so what arrives next is a new message. If nothing has come
 * since we last did, that was an answer of no bytes.
 */
void rxc_message_turn(struct rxc_flow *f)
{
	if (rxc_received(f) || f->spoke)
		rxc_message_begin(f);
	f->spoke = true;
}

bool rxc_message_after_silence(const struct rxc_flow *f, u64 now_ns)
{
	return now_ns > f->heard_ns + RXC_SILENCE_NS + 2 * f->rtt_us * RXC_US;
}

/* What remains of a message whose size is foreseen; otherwise 0. */
u32 rxc_message_rest(const struct rxc_flow *f)
{
	if (!f->history.steady)
		return 0;
	return f->history.last - min(f->history.last, rxc_received(f));
}

/* The most that is likely to remain of the message. */
u32 rxc_message_at_most(const struct rxc_flow *f)
{
	if (!f->history.known || rxc_received(f) > f->history.peak)
		return RXC_MOST_BYTES;
	return f->history.peak - rxc_received(f);
}

/* May the peer have stopped at an edge that is no longer in @edges? A scaled
 * window's edge moves a little with each ACK, so a wide window outlasts them.
 */
static bool rxc_edges_forgotten(const struct rxc_flow *f)
{
	u16 oldest = f->edges[(f->newest_edge + 1) % RXC_NR_EDGES];

	return rxc_room(f) > min_t(u32, (u16)(f->limit - oldest),
				   RXC_NR_EDGES * f->mss);
}

/* A message ends at its foreseen size. Otherwise a short segment ends it,
 * unless the edge of a window cut that short. In doubt, bulk goes on.
 */
static bool rxc_message_ends(const struct rxc_flow *f,
			     const struct rxc_event *ev, u32 bytes)
{
	u32 received = rxc_received(f);
	u32 mss = received > ev->rcv_mss ? ev->rcv_mss : f->mss;
	unsigned int i;

	if (ev->high != ev->ack)
		return false;
	if (f->history.steady && received == f->history.last)
		return true;
	if (!(bytes % max(mss, 1U)) ||
	    (received > RXC_BULK_BYTES && rxc_edges_forgotten(f)))
		return false;
	for (i = 0; i < RXC_NR_EDGES; i++)
		if (f->edges[i] == (u16)ev->high)
			return false;
	return true;
}

/* While short messages go first, one must not pass for the rest of a long one.
 * Two round trips of silence after an end are then enough to part them.
 */
void rxc_message_arrived(const struct rxc_sched *s, struct rxc_flow *f,
			 const struct rxc_event *ev, u64 now_ns)
{
	u64 sooner_ns = READ_ONCE(s->short_first) ? RXC_SILENCE_NS : 0;
	u32 bytes = rxc_span(f->high, ev->high);

	f->gap = ev->high != ev->ack;
	if (!bytes)
		return;
	if (f->ended && rxc_message_after_silence(f, now_ns + sooner_ns))
		rxc_message_begin(f);
	f->high = ev->high;
	if (rxc_received(f) > RXC_MOST_BYTES)
		f->start = f->high - RXC_MOST_BYTES;
	f->ended = rxc_message_ends(f, ev, bytes);
	f->heard_ns = now_ns;
	f->spoke = false;
}
