/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The scheduler: who may send how much, and when. It is a pure function of
 * events. It knows no socket, takes no lock and reads no clock, so that
 * tests/unit can run it in user space.
 *
 * Credit is time on the link. Widening a window moves the link's clock forward
 * by as long as the new bytes will take, and the next grant waits for that
 * clock. So data arrives no faster than the switch's port can pass it on.
 *
 *	sched.c		one flow's states, and the events that change them
 *	line.c		the clock, the lines that wait for it, and deadlines
 *	message.c	where a message ends, and what the next will be like
 *	short.c		when short messages go first
 *	window.c	how wide a window to offer
 *	estimate.c	the link's rate, and the queue in front of it
 *
 * Sizes on the link include headers. Rates are in Mbit/s.
 */
#ifndef RX_CREDIT_SCHED_H
#define RX_CREDIT_SCHED_H

#include <linux/list.h>
#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/types.h>

#define RXC_US			1000ULL
#define RXC_MS			(1000 * RXC_US)

/* With this bound, what a link carries in 40 ms fits in 32 bits. */
#define RXC_MAX_RATE_MBIT	800000U
/* Too high a guess costs an overflow, and too low a one some milliseconds. */
#define RXC_GUESS_MBIT		1000U
/* The longest delay that is taken for a queue. */
#define RXC_MAX_QUEUE_US	10000U
/* A message beyond this is a bulk transfer, whose end nobody predicts. */
#define RXC_BULK_BYTES		(128 * 1024U)
/* What a sender may send at first (RFC 6928), so what never holds it back. */
#define RXC_INITIAL_SEGMENTS	10U
/* A message up to this is short. Where it can, it passes without a grant. */
#define RXC_SHORT_BYTES		10000U
/* A flow on a quiet link reports to it once in this many bytes. */
#define RXC_LEASE_BYTES		(64 * 1024U)
/* The whole link, for rxc_estimate.slow_load. */
#define RXC_LOAD_FULL		128U

#define RXC_NR_EDGES		16
#define RXC_NR_DEADLINES	11

enum rxc_state {
	RXC_IDLE,	/* on no list, and holds no credit */
	RXC_HELD,	/* its request waits for credit for the answer */
	RXC_WAITING,	/* in line for a wider window */
	RXC_GRANTED,	/* has the window it needs, and a deadline to use it */
};

/* Each line that has flows gets an equal share of the link, except that the
 * last gets less while short messages go first.
 */
enum rxc_line_id {
	RXC_LINE_SMALL,		/* requests whose answer is one segment */
	RXC_LINE_LARGE,		/* requests whose answer is longer */
	RXC_LINE_SLOW,		/* requests to servers that think first */
	RXC_LINE_MESSAGE,	/* messages that need a wider window */
	RXC_LINE_BULK,		/* the same, beyond RXC_BULK_BYTES */
	RXC_NR_LINES,
	RXC_NO_LINE = RXC_NR_LINES
};

/* What the scheduler did. Each is a counter, and a bit in rxc_sched.notes. */
enum rxc_note {
	RXC_INCASTS,
	RXC_GRANTS,
	RXC_EXPIRED_GRANTS,
	RXC_REPEATED_UPDATES,
	RXC_HELD_REQUESTS,
	RXC_PACED_REQUESTS,
	RXC_HOLD_TIMEOUTS,
	RXC_LOSSES,
	RXC_RATE_RAISES,
	RXC_RATE_CUTS,
	RXC_SHORT_FIRST_ENTRIES,
	RXC_NR_NOTES
};

/* What a flow's socket has to do for the scheduler. */
enum rxc_action {
	RXC_DO_NOTHING,
	RXC_SEND_UPDATE,
	RXC_SEND_REQUEST,
};

/* A segment that is about to leave, and what it tells of its connection. */
struct rxc_event {
	u32 ack;
	u32 high;	/* the end of what has arrived, even beyond a gap */
	u32 window;	/* what TCP itself would offer, from @ack */
	u32 segments;	/* of data, that arrived since the last event */
	u32 rcv_mss;	/* TCP's guess at their size */
	u32 sending;	/* bytes queued, if they begin our turn to speak */
	bool may_hold;	/* refusing this segment for now would lose nothing */
	bool overdue;	/* TCP's own timer is sending it */
};

/* What the messages of a connection have been like. */
struct rxc_history {
	u32 last;	/* size of the last one */
	u32 mean;
	u32 peak;	/* a maximum that decays slowly */
	u32 think_us;	/* mean time that the server takes to begin one */
	bool known;	/* there has been one */
	bool steady;	/* the last two were of one size */
};

struct rxc_flow {
	struct list_head node;	/* in a line, or among the deadlines */
	u64 state_ns;		/* when it joined that list */
	u64 heard_ns;		/* when data last arrived */
	u64 mark_ns;		/* when the grant left that is being timed */
	u64 lease_ns;		/* when the lease began, or 0 for none */
	u64 waited_ns;		/* all its time in lines, for the operator */

	/* Sequence numbers. */
	u32 start;		/* where the current message began */
	u32 high;		/* as in the last event */
	u32 limit;		/* the right edge that the peer may reach */
	u32 tcp_edge;		/* the right edge that TCP would allow */
	u32 mark;		/* data beyond this needed the timed grant */
	u16 edges[RXC_NR_EDGES];	/* low bits of the latest advertised */

	u32 crowd_ns;		/* low bits of the last that counted it */
	u32 credit;		/* link bytes paid for, and still to come */
	u32 leased;		/* link bytes that came under the lease */
	u32 awaited_mbit;	/* its part of rxc_sched.awaited_mbit */
	u32 rtt_us;		/* the least that was seen */
	struct rxc_history history;
	u16 mss;		/* the largest segment that the peer may send */
	u8 header;		/* what a segment adds to that on the link */
	u8 scale;		/* windows are multiples of 2^scale bytes */
	u8 state;		/* enum rxc_state */
	u8 line;		/* enum rxc_line_id, while it is in one */
	u8 newest_edge;
	u8 repeats;		/* deadlines in a row that drew no data */
	bool spoke;		/* we have sent since data last arrived */
	bool asked;		/* that was a request which we scheduled */
	bool cleared;		/* TCP has been told to send it now */
	bool ended;		/* the message seems complete */
	bool gap;		/* data is missing below @high */
	bool receiving;		/* counts in rxc_sched.receiving */
	bool timing;		/* @mark is valid */
	bool late;		/* the last timed grant met a timeout */
	bool blocked;		/* the peer depends on our last update */
	bool unread;		/* the last data shrank TCP's own window */
};

struct rxc_line {
	struct list_head flows;
	unsigned int length;
	u64 clock_ns;		/* when its guaranteed share allows a grant */
	u64 served;		/* link bytes, counted as rxc_sched.served */
};

/* The link's rate, as far as it is known. estimate.c has the rules. */
struct rxc_estimate {
	u32 told_mbit;		/* the first guess */
	u32 least_mbit;		/* only a loss takes the rate below this */
	u32 rate_mbit;
	s32 gain;		/* the clock runs faster by this, in 1/1024 */
	u32 pace_mbit;		/* the rate with that gain */
	u32 slack_us;		/* the queue that any port is taken to hold */

	/* What has arrived, measured over periods. */
	u64 period_ns;		/* when this one began */
	u64 period_bytes;
	u32 last_mbit;		/* in the period before */
	u32 peak_mbit[2];	/* the most, in this second and the last */
	u64 peak_ns;		/* when this second began */
	u8 period_waited;	/* a bit for each line that was served in it */
	u8 slow_load;		/* the share that slow servers may fill */

	/* Delay beyond the flows' round trips, measured over epochs. */
	u64 epoch_ns;		/* when this one began */
	u32 epoch_us;		/* the least in it */
	u32 delay_us;		/* the least in the last one */
	u32 foreign_us;		/* the part of that which is not our queue */
	u32 lasting_us;		/* the same, but kept while it is retested */
	u32 standing_us;	/* the least since the queue was last short */
	u64 short_ns;		/* when that was */
	u64 queued_ns;		/* when it was last long */
	u64 shared_ns;		/* until when the port counts as shared */
	u64 wary_ns;		/* until when an overflow is remembered */
	bool epoch_waited;
};

struct rxc_sched {
	/* A flow with a lease reads these three without the lock. */
	unsigned int waiting;	/* flows in the lines */
	bool crowded;		/* many flows have lately competed */
	bool short_first;	/* short messages come beside long ones */

	u64 now_ns;		/* the time of the event in hand */
	unsigned long notes;
	unsigned int receiving;	/* flows in mid-message */
	u64 clock_ns;		/* when the link will have carried all credit */
	u64 solvent_ns;		/* when that was last in the past */
	u64 served;		/* of the line that was served last */
	struct rxc_line lines[RXC_NR_LINES];
	struct list_head deadlines[RXC_NR_DEADLINES];
	u64 deadline_ns;	/* none is earlier */

	u64 crowd_ns;		/* when the count of flows began */
	unsigned int crowd;
	unsigned int crowd_losses;
	u64 crowded_ns;		/* when they last competed */

	u64 short_seen_ns;	/* when a short message last came */
	u64 short_first_ns;	/* until when short ones go first */

	u32 awaited_mbit;	/* the rate that open requests stand for */
	u64 answered_ns;	/* when the latest answered request left */
	u64 silent_ns;		/* when the first request since then left */
	struct rxc_history newcomers;	/* of flows that had none */
	struct rxc_estimate est;
};

static inline void rxc_note(struct rxc_sched *s, enum rxc_note note)
{
	s->notes |= 1UL << note;
}

/* The bytes from @from up to @to, or none if that is backwards. */
static inline u32 rxc_span(u32 from, u32 to)
{
	return (s32)(to - from) > 0 ? to - from : 0;
}

static inline u32 rxc_later(u32 seq1, u32 seq2)
{
	return seq1 + rxc_span(seq1, seq2);
}

/* What the peer may still send. */
static inline u32 rxc_room(const struct rxc_flow *f)
{
	return rxc_span(f->high, f->limit);
}

/* The least room of a flow that is not in line. A stock sender waits 200 ms on
 * less than a segment, and as long again if its only segment is lost.
 */
static inline u32 rxc_floor(const struct rxc_flow *f)
{
	return 2U * f->mss;
}

/* The bytes of the current message so far. */
static inline u32 rxc_received(const struct rxc_flow *f)
{
	return f->high - f->start;
}

static inline u32 rxc_link_bytes(const struct rxc_flow *f, u32 payload)
{
	return payload + (payload + f->mss - 1) / f->mss * f->header;
}

static inline u32 rxc_bytes_in(const struct rxc_sched *s, u32 us)
{
	return (u64)s->est.rate_mbit * us >> 3;
}

static inline u64 rxc_slack_ns(const struct rxc_sched *s)
{
	return s->est.slack_us * RXC_US;
}

/* Has the port lately overflowed? */
static inline bool rxc_wary(const struct rxc_sched *s)
{
	return s->now_ns < s->est.wary_ns;
}

/* Does other traffic keep a queue on the way? */
static inline bool rxc_shared(const struct rxc_sched *s)
{
	return s->now_ns < s->est.shared_ns;
}

/* May short messages come without waiting for the clock? Not if there is reason
 * to fear an incast.
 */
static inline bool rxc_admits_short(const struct rxc_sched *s)
{
	return s->short_first && !s->crowded && !rxc_wary(s);
}

/* How long a grant should take to draw data. A queue that may be our own calls
 * for the very windows that lengthen it, so it counts half or not at all.
 */
static inline u32 rxc_loop_us(const struct rxc_sched *s,
			      const struct rxc_flow *f)
{
	u32 queue_us = rxc_wary(s) && !rxc_shared(s) ? 0 : s->est.delay_us / 2;

	return f->rtt_us + s->est.slack_us + max(s->est.foreign_us, queue_us);
}

/* If the servers pause, their answers pile up and then come at once. So no more
 * may be awaited than the link would carry if all came in their usual time.
 */
static inline bool rxc_awaits_enough(const struct rxc_sched *s)
{
	return s->awaited_mbit > max(s->est.rate_mbit, s->est.pace_mbit);
}

/* A flow without a history is taken to be like the others that had none. */
static inline const struct rxc_history *
rxc_history(const struct rxc_sched *s, const struct rxc_flow *f)
{
	return f->history.known ? &f->history : &s->newcomers;
}

static inline bool rxc_slow(const struct rxc_sched *s, const struct rxc_flow *f)
{
	return rxc_history(s, f)->think_us > s->est.slack_us * 3 / 2;
}

/* Too slow for the clock to tell when the answer will come. */
static inline bool rxc_very_slow(const struct rxc_sched *s,
				 const struct rxc_flow *f)
{
	return rxc_history(s, f)->think_us > 8 * s->est.slack_us;
}

/* sched.c. All but rxc_sched_alone() need one event at a time for each link. */
void rxc_flow_init(struct rxc_flow *f, u32 high, u32 edge);
bool rxc_sched_alone(const struct rxc_sched *s, struct rxc_flow *f,
		     const struct rxc_event *ev, u64 now_ns);
bool rxc_sched_event(struct rxc_sched *s, struct rxc_flow *f,
		     const struct rxc_event *ev, u64 now_ns);
enum rxc_action rxc_sched_serve(struct rxc_sched *s, struct rxc_flow *f);
void rxc_sched_leave(struct rxc_sched *s, struct rxc_flow *f);

/* line.c */
void rxc_lines_init(struct rxc_sched *s);
void rxc_clock_charge(struct rxc_sched *s, u32 bytes, bool arrived);
void rxc_clock_refund(struct rxc_sched *s, u32 bytes);
void rxc_line_charge(struct rxc_sched *s, enum rxc_line_id id, u32 bytes);
bool rxc_line_open(const struct rxc_sched *s, enum rxc_line_id id);
void rxc_line_join(struct rxc_sched *s, struct rxc_flow *f,
		   enum rxc_state state, enum rxc_line_id id);
void rxc_deadline_set(struct rxc_sched *s, struct rxc_flow *f,
		      enum rxc_state state, u32 us);
void rxc_unlist(struct rxc_sched *s, struct rxc_flow *f);
struct rxc_flow *rxc_next_due(struct rxc_sched *s, u64 now_ns);
u64 rxc_next_ns(const struct rxc_sched *s);

/* message.c */
bool rxc_message_after_silence(const struct rxc_flow *f, u64 now_ns);
u32 rxc_message_rest(const struct rxc_flow *f);
u32 rxc_message_at_most(const struct rxc_flow *f);
void rxc_message_arrived(const struct rxc_sched *s, struct rxc_flow *f,
			 const struct rxc_event *ev, u64 now_ns);
void rxc_message_ended(struct rxc_sched *s, struct rxc_flow *f);
void rxc_message_timed(struct rxc_sched *s, struct rxc_flow *f, u32 think_us);
void rxc_message_turn(struct rxc_flow *f);

/* short.c */
void rxc_short_notice(struct rxc_sched *s, const struct rxc_flow *f);
void rxc_short_update(struct rxc_sched *s, const struct rxc_flow *f);

/* window.c */
void rxc_window_offer(struct rxc_flow *f, u32 room);
void rxc_window_open(struct rxc_flow *f);
void rxc_window_turn(struct rxc_flow *f, const struct rxc_event *ev);
void rxc_window_top_up(struct rxc_flow *f);
u32 rxc_window_wanted(const struct rxc_sched *s, const struct rxc_flow *f);
u32 rxc_window_next(const struct rxc_sched *s, const struct rxc_flow *f);
bool rxc_window_short(const struct rxc_sched *s, const struct rxc_flow *f);
bool rxc_window_wants_ack(const struct rxc_flow *f);
u32 rxc_window_advertise(struct rxc_flow *f, const struct rxc_event *ev);

/* estimate.c */
void rxc_estimate_init(struct rxc_sched *s, u32 rate_mbit);
void rxc_estimate_arrived(struct rxc_sched *s, u32 bytes);
void rxc_estimate_delay(struct rxc_sched *s, u64 granted_ns, u32 delay_us);
void rxc_estimate_overflow(struct rxc_sched *s);

#endif
