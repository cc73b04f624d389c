// SPDX-License-Identifier: GPL-2.0-only
/*
 * The link's clock, the lines of flows that wait for it, and the deadlines of
 * those that have had their turn. A flow is on one of these lists at most.
 */
#include "sched.h"

/* The clock is never more slacks than this ahead. A flow whose window was wide
 * already must not shut out the others for as long as it takes to use it.
 */
#define RXC_MOST_DEBT		8
/* Data without credit has passed the port already, and only foretells more. */
#define RXC_ARRIVAL_DEBT	3
/* Each line gets one part in this many, whatever arrives without credit. */
#define RXC_GUARANTEE		4
/* While short messages go first, a byte of bulk counts as this many. */
#define RXC_BULK_WEIGHT		4
/* A request may then leave though the clock is this many slacks ahead. */
#define RXC_SHORT_DEBT		2
/* The step between the shortest deadlines. Each further step is twice that. */
#define RXC_DEADLINE_US		32U

static u64 rxc_ns_for(const struct rxc_sched *s, u32 bytes)
{
	return div_u64((u64)bytes * 8000, s->est.pace_mbit);
}

void rxc_lines_init(struct rxc_sched *s)
{
	unsigned int i;

	for (i = 0; i < RXC_NR_LINES; i++)
		INIT_LIST_HEAD(&s->lines[i].flows);
	for (i = 0; i < RXC_NR_DEADLINES; i++)
		INIT_LIST_HEAD(&s->deadlines[i]);
	s->deadline_ns = ~0ULL;
}

/* A clock that has stood still may catch up by half a slack, which makes up for
 * a late timer. That is the largest burst that it allows.
 */
static u64 rxc_clock_after(const struct rxc_sched *s, u64 clock_ns, u32 bytes)
{
	u64 lag_ns = rxc_slack_ns(s) / 2;

	return max(clock_ns + lag_ns, s->now_ns) - lag_ns +
	       rxc_ns_for(s, bytes);
}

/* For bytes that are granted, or that have @arrived without credit. */
void rxc_clock_charge(struct rxc_sched *s, u32 bytes, bool arrived)
{
	u64 most_ns = s->now_ns + rxc_slack_ns(s) *
		      (arrived ? RXC_ARRIVAL_DEBT : RXC_MOST_DEBT);

	if (s->clock_ns <= s->now_ns)
		s->solvent_ns = s->now_ns;
	s->clock_ns = min(rxc_clock_after(s, s->clock_ns, bytes),
			  max(s->clock_ns, most_ns));
}

void rxc_clock_refund(struct rxc_sched *s, u32 bytes)
{
	s->clock_ns -= min(s->clock_ns, rxc_ns_for(s, bytes));
}

/* Count @bytes towards a line's share. The slow line has its own pace. */
void rxc_line_charge(struct rxc_sched *s, enum rxc_line_id id, u32 bytes)
{
	struct rxc_line *line = &s->lines[id];

	bytes = min(bytes, rxc_bytes_in(s, RXC_MOST_DEBT * s->est.slack_us));
	if (id == RXC_LINE_SLOW)
		line->clock_ns = rxc_clock_after(s, line->clock_ns, bytes);
	else
		line->clock_ns = s->now_ns +
				 RXC_GUARANTEE * rxc_ns_for(s, bytes);
	s->served = max(s->served, line->served);
	if (id == RXC_LINE_BULK && s->short_first)
		bytes *= RXC_BULK_WEIGHT;
	line->served = s->served + bytes;
}

static bool rxc_line_goes_first(const struct rxc_sched *s, enum rxc_line_id id)
{
	return id < RXC_LINE_SLOW && rxc_admits_short(s);
}

/* When the line may be served, if its first flow has waited since @since_ns: by
 * the link's clock, or else by the line's guarantee.
 */
static u64 rxc_line_ready_ns(const struct rxc_sched *s, enum rxc_line_id id,
			     u64 since_ns)
{
	u64 slack_ns = rxc_slack_ns(s), own_ns = s->lines[id].clock_ns;
	u64 guarantee_ns = max(since_ns + slack_ns, own_ns);
	u64 clock_ns = s->clock_ns;

	if (id <= RXC_LINE_SLOW && rxc_awaits_enough(s))
		return ~0ULL;
	if (rxc_line_goes_first(s, id))
		clock_ns -= min(clock_ns, RXC_SHORT_DEBT * slack_ns);
	/* Only a small answer may add to a debt that is about to end. */
	if (id != RXC_LINE_SMALL)
		guarantee_ns = max(guarantee_ns, s->solvent_ns +
				   2 * RXC_MOST_DEBT * slack_ns);
	if (id != RXC_LINE_SLOW)
		return min(clock_ns, guarantee_ns);
	/* Slow answers come later, so a short debt does not concern them. */
	return max(own_ns, min(clock_ns - min(clock_ns, slack_ns),
			       max(guarantee_ns, own_ns + slack_ns)));
}

/* May a flow of this line be served at once? */
bool rxc_line_open(const struct rxc_sched *s, enum rxc_line_id id)
{
	unsigned int ahead = rxc_line_goes_first(s, id) ? s->lines[id].length :
							  s->waiting;

	return !ahead && rxc_line_ready_ns(s, id, s->now_ns) <= s->now_ns;
}

void rxc_unlist(struct rxc_sched *s, struct rxc_flow *f)
{
	if (f->line != RXC_NO_LINE) {
		f->waited_ns += s->now_ns - f->state_ns;
		s->lines[f->line].length--;
		WRITE_ONCE(s->waiting, s->waiting - 1);
	}
	s->receiving -= f->receiving;
	f->receiving = false;
	f->line = RXC_NO_LINE;
	f->state = RXC_IDLE;
	list_del_init(&f->node);
}

static void rxc_enter(struct rxc_sched *s, struct rxc_flow *f,
		      enum rxc_state state)
{
	f->state = state;
	f->state_ns = s->now_ns;
	f->receiving = state != RXC_HELD && !f->asked;
	s->receiving += f->receiving;
}

void rxc_line_join(struct rxc_sched *s, struct rxc_flow *f,
		   enum rxc_state state, enum rxc_line_id id)
{
	rxc_unlist(s, f);
	list_add_tail(&f->node, &s->lines[id].flows);
	s->lines[id].length++;
	WRITE_ONCE(s->waiting, s->waiting + 1);
	f->line = id;
	rxc_enter(s, f, state);
}

/* The flows of one list all wait equally long, so each list is in order. */
static u64 rxc_deadline_length_ns(unsigned int list)
{
	return ((RXC_DEADLINE_US << list) - RXC_DEADLINE_US) * RXC_US;
}

/* Make the flow due in @us, or up to twice that. */
void rxc_deadline_set(struct rxc_sched *s, struct rxc_flow *f,
		      enum rxc_state state, u32 us)
{
	unsigned int list = 0;

	while (list < RXC_NR_DEADLINES - 1 &&
	       rxc_deadline_length_ns(list) < us * RXC_US)
		list++;
	rxc_unlist(s, f);
	list_add_tail(&f->node, &s->deadlines[list]);
	rxc_enter(s, f, state);
	s->deadline_ns = min(s->deadline_ns,
			     s->now_ns + rxc_deadline_length_ns(list));
}

static struct rxc_flow *rxc_first(const struct list_head *list)
{
	return list_empty(list) ? NULL :
	       list_first_entry(list, struct rxc_flow, node);
}

static struct rxc_flow *rxc_deadline_due(struct rxc_sched *s)
{
	u64 earliest_ns = ~0ULL;
	unsigned int list;

	if (s->deadline_ns > s->now_ns)
		return NULL;
	for (list = 0; list < RXC_NR_DEADLINES; list++) {
		struct rxc_flow *f = rxc_first(&s->deadlines[list]);
		u64 due_ns;

		if (!f)
			continue;
		due_ns = f->state_ns + rxc_deadline_length_ns(list);
		if (due_ns <= s->now_ns)
			return f;
		earliest_ns = min(earliest_ns, due_ns);
	}
	s->deadline_ns = earliest_ns;
	return NULL;
}

/* A flow whose deadline has passed, or else the first of the line that has had
 * least among those that may be served now.
 */
struct rxc_flow *rxc_next_due(struct rxc_sched *s, u64 now_ns)
{
	struct rxc_flow *next;
	enum rxc_line_id id;

	s->now_ns = now_ns;
	next = rxc_deadline_due(s);
	if (next)
		return next;
	for (id = 0; id < RXC_NR_LINES; id++) {
		struct rxc_flow *f = rxc_first(&s->lines[id].flows);

		if (f && rxc_line_ready_ns(s, id, f->state_ns) <= s->now_ns &&
		    (!next ||
		     s->lines[id].served < s->lines[next->line].served))
			next = f;
	}
	return next;
}

/* No flow is due before this. */
u64 rxc_next_ns(const struct rxc_sched *s)
{
	u64 next_ns = s->deadline_ns;
	enum rxc_line_id id;

	for (id = 0; s->waiting && id < RXC_NR_LINES; id++) {
		const struct rxc_flow *f = rxc_first(&s->lines[id].flows);

		if (f)
			next_ns = min(next_ns,
				      rxc_line_ready_ns(s, id, f->state_ns));
	}
	return next_ns;
}
