// SPDX-License-Identifier: GPL-2.0-only
/*
 * When short messages go first.
 *
 * Long messages that are left to TCP keep a queue at the port, and that matters
 * only if short ones have to cross it. So while both kinds arrive together:
 *
 *	no flow has a lease
 *	all windows together are little more than the path holds (window.c)
 *	messages beyond RXC_BULK_BYTES get a smaller share of the clock (line.c)
 *	an idle flow has room for a short message, and its request goes first
 *
 * That takes the link's lock for each ACK, so it lasts no longer than it must.
 */
#include "sched.h"

/* Each short message that meets a long one buys this much time, up to a bound.
 * So ten a second keep the link in this state, and a heartbeat does not.
 */
#define RXC_SHORT_EARNS_NS	(100 * RXC_MS)
#define RXC_SHORT_MOST_NS	(1000 * RXC_MS)

/* For new data of any flow. Also for a request, because a lease hides all else
 * of a flow that keeps making short calls.
 */
void rxc_short_notice(struct rxc_sched *s, const struct rxc_flow *f)
{
	if (f->ended && rxc_received(f) && rxc_received(f) <= RXC_SHORT_BYTES)
		s->short_seen_ns = s->now_ns;
}

/* Has a short message come since the link last saw this long one? A program
 * that only takes turns between the two kinds has nothing to gain.
 */
static bool rxc_short_met(const struct rxc_sched *s, const struct rxc_flow *f)
{
	return !f->ended && rxc_received(f) > max(f->leased, RXC_LEASE_BYTES) &&
	       s->short_seen_ns >= (f->lease_ns ?: f->heard_ns);
}

/* For each event of data, before that has changed the flow. */
void rxc_short_update(struct rxc_sched *s, const struct rxc_flow *f)
{
	u64 now_ns = s->now_ns;
	bool first;

	if (rxc_short_met(s, f)) {
		s->short_seen_ns = 0;
		s->short_first_ns = min(max(s->short_first_ns, now_ns) +
					RXC_SHORT_EARNS_NS,
					now_ns + RXC_SHORT_MOST_NS);
	}
	first = now_ns < s->short_first_ns;
	if (first == s->short_first)
		return;
	WRITE_ONCE(s->short_first, first);
	if (first)
		rxc_note(s, RXC_SHORT_FIRST_ENTRIES);
}
