// SPDX-License-Identifier: GPL-2.0-only
/*
 * The senders have what matters to credit: slow start, no segment that the
 * window has no room for, recovery by SACK, a tail probe only with two segments
 * in flight, and otherwise a timeout of 200 ms.
 */
#include <stdio.h>

#include "network.h"

#define TIMEOUT_NS	(200 * MS)
#define DELAYED_ACK_NS	(200 * US)
#define REQUEST_BYTES	40
#define MAX_EVENTS	65536
#define MAX_RANGES	256

enum step {
	AT_PORT, AT_HOST, AT_SENDER, ASK, ANSWER, SENDER_TIMER, ACK_TIMER
};

struct event {
	u64 ns;
	u32 order;
	u16 conn;
	u8 kind;
	bool request;
	u32 seq, end;		/* the data; in an ACK, the first gap */
	u32 edge;
};

struct peer {
	struct group *group;
	u32 una, next, written, edge;
	u32 cwnd, ssthresh;	/* bytes */
	u32 repaired;		/* the end of what has been retransmitted */
	u32 recover;		/* one cut of @cwnd covers losses up to here */
	u64 card_ns;		/* when its own link is free */
	u64 progress_ns;
	u64 timer_ns;
	bool probed;

	/* The host's end. */
	u32 answer_end;
	bool awaited;
	unsigned int nr_ranges;
	struct {
		u32 seq, end;
	} ranges[MAX_RANGES];	/* that arrived out of order */
};

struct network net;
static struct peer peers[MAX_CONNS];
static struct event heap[MAX_EVENTS];
static u32 nr_events, order;
static u64 port_ns;		/* when the port will be empty */

static bool earlier(const struct event *a, const struct event *b)
{
	return a->ns != b->ns ? a->ns < b->ns : a->order < b->order;
}

static void post(const struct peer *p, enum step kind, u64 ns, struct event ev)
{
	u32 i = nr_events++;

	check(nr_events < MAX_EVENTS);
	ev.ns = ns;
	ev.order = order++;
	ev.conn = p - peers;
	ev.kind = kind;
	for (; i && earlier(&ev, &heap[(i - 1) / 2]); i = (i - 1) / 2)
		heap[i] = heap[(i - 1) / 2];
	heap[i] = ev;
}

static void wake(const struct peer *p, enum step kind, u64 ns)
{
	post(p, kind, ns, (struct event){});
}

static struct event take(void)
{
	struct event first = heap[0], last = heap[--nr_events];
	u32 i, child;

	for (i = 0; (child = 2 * i + 1) < nr_events; i = child) {
		child += earlier(&heap[child + 1], &heap[child]);
		if (!earlier(&heap[child], &last))
			break;
		heap[i] = heap[child];
	}
	heap[i] = last;
	return first;
}

static u64 wire_ns(u32 payload)
{
	return (payload + HEADER) * 8000ULL / net.rate_mbit;
}

static void send_range(struct peer *p, u32 seq, u32 end)
{
	while (seq != end) {
		u32 bytes = min(end - seq, net.mss);

		p->card_ns = max(p->card_ns, host.now_ns);
		post(p, AT_PORT, p->card_ns + p->group->rtt_us * US / 2,
		     (struct event){ .seq = seq, .end = seq + bytes });
		p->card_ns += wire_ns(bytes);
		seq += bytes;
	}
}

static bool may_probe(const struct peer *p)
{
	return !p->probed && p->next - p->una > net.mss;
}

static u64 timer_due_ns(const struct peer *p)
{
	u64 rtt_ns = (p->group->rtt_us + net.foreign_us) * US +
		     (max(port_ns, host.now_ns) - host.now_ns);

	return p->progress_ns + (may_probe(p) ? 2 * rtt_ns + 2 * MS :
						TIMEOUT_NS);
}

static void send_new(struct peer *p)
{
	u32 window = rxc_span(p->next, p->edge), bytes;

	if (!p->group->answer)
		p->written = p->next + (net.ending ? 0 : 64 * MB);
	bytes = min3(p->written - p->next, window,
		     rxc_span(p->next, p->una + p->cwnd));
	if (bytes != p->written - p->next &&
	    !(p->group->cuts && bytes == window && bytes > net.mss))
		bytes -= bytes % net.mss;
	if (bytes && p->una == p->next)
		p->progress_ns = host.now_ns;
	send_range(p, p->next, p->next + bytes);
	p->next += bytes;
	if (p->una != p->written && timer_due_ns(p) < p->timer_ns) {
		p->timer_ns = max(timer_due_ns(p), host.now_ns);
		wake(p, SENDER_TIMER, p->timer_ns);
	}
}

static void on_sender_timer(struct peer *p)
{
	if (host.now_ns != p->timer_ns)
		return;
	p->timer_ns = NEVER;
	if (p->una != p->written && host.now_ns >= timer_due_ns(p)) {
		if (may_probe(p)) {
			send_range(p, p->next - net.mss, p->next);
		} else {
			net.timeouts++;
			p->cwnd = net.mss;
			p->repaired = p->una + min(p->next - p->una, net.mss);
			send_range(p, p->una, p->repaired);
		}
		p->probed = true;
		p->progress_ns = host.now_ns;
	}
	send_new(p);
}

static void at_sender(struct peer *p, const struct event *ev)
{
	u32 acked = rxc_span(p->una, ev->seq);
	u32 think_ns = p->group->think_us * US;

	p->edge = ev->edge;
	p->una += acked;
	if (acked) {
		p->progress_ns = host.now_ns;
		p->probed = false;
		p->cwnd += p->cwnd < p->ssthresh ? acked :
			   (u64)acked * net.mss / p->cwnd;
		p->cwnd = min(p->cwnd, 8 * MB);
	}
	p->repaired = rxc_later(p->repaired, p->una);
	if (rxc_span(p->repaired, ev->end)) {
		if (!rxc_span(p->una, p->recover)) {
			p->ssthresh = max((p->next - p->una) / 2, 2 * net.mss);
			p->cwnd = p->ssthresh;
			p->recover = p->next;
		}
		send_range(p, p->repaired, ev->end);
		p->repaired = ev->end;
	}
	if (ev->request)
		wake(p, ANSWER,
		     host.now_ns + draw(think_ns / 2, think_ns * 3 / 2));
	send_new(p);
}

static void at_port(struct peer *p, const struct event *ev)
{
	u64 queue = (max(port_ns, host.now_ns) - host.now_ns) *
		    net.rate_mbit / 8000;

	if (net.loss_one_in && one_in(net.loss_one_in))
		return;
	if (queue + (ev->end - ev->seq) + HEADER > net.depth) {
		if (verbose)
			printf("%llu ns: the port drops\n", host.now_ns);
		net.drops++;
		return;
	}
	net.segments++;
	net.queue_sum += queue;
	port_ns = max(port_ns, host.now_ns) + wire_ns(ev->end - ev->seq);
	post(p, AT_HOST, port_ns, *ev);
}

static void from_host(struct conn *c, u32 bytes)
{
	struct peer *p = &peers[c - conns];
	struct event ev = {
		.seq = c->ack,
		.end = p->nr_ranges ? c->high : c->ack,
		.edge = c->edge,
		.request = bytes,
	};
	unsigned int i;

	for (i = 0; i < p->nr_ranges; i++)
		ev.end -= rxc_span(p->ranges[i].seq, ev.end);
	post(p, AT_SENDER,
	     host.now_ns + p->group->rtt_us * US / 2 + net.foreign_us * US, ev);
}

static void reassemble(struct peer *p, struct conn *c, u32 seq, u32 end)
{
	unsigned int i = p->nr_ranges;

	if (i && p->ranges[i - 1].end == seq) {
		p->ranges[i - 1].end = end;
	} else if (i < MAX_RANGES - 1 || !rxc_span(c->ack, seq)) {
		p->ranges[i].seq = seq;
		p->ranges[p->nr_ranges++].end = end;
	} else {
		return;
	}
	c->high = rxc_later(c->high, end);
	for (i = 0; i < p->nr_ranges; i++) {
		if (rxc_span(c->ack, p->ranges[i].seq))
			continue;
		c->ack = rxc_later(c->ack, p->ranges[i].end);
		p->ranges[i] = p->ranges[--p->nr_ranges];
		i = -1;
	}
}

/* The program writes one request in a microsecond. */
static void begin_round(struct group *g, u64 ns)
{
	unsigned int i;

	g->round_ns = ns;
	g->unanswered = g->senders;
	for (i = 0; i < g->senders; i++)
		wake(&peers[g->first - conns + i], ASK, ns + i * US);
}

static void at_host(struct peer *p, struct conn *c, const struct event *ev)
{
	bool in_order = ev->seq == c->high && c->ack == c->high, complete;
	struct group *g = p->group;

	g->bytes += ev->end - ev->seq + HEADER;
	reassemble(p, c, ev->seq, ev->end);
	complete = p->awaited && c->ack == p->answer_end;
	if (++c->segments > 1 || c->wants_ack || !in_order ||
	    ev->end - ev->seq < net.mss)
		conn_ack(c);
	else
		post(p, ACK_TIMER, host.now_ns + DELAYED_ACK_NS, *ev);
	if (!complete)
		return;
	p->awaited = false;
	if (--g->unanswered)
		return;
	g->rounds++;
	g->longest_round_ns = max(g->longest_round_ns,
				  host.now_ns - g->round_ns);
	if (!net.ending)
		begin_round(g, host.now_ns + g->pause_us * US);
}

static void handle(const struct event *ev)
{
	struct peer *p = &peers[ev->conn];
	struct conn *c = &conns[ev->conn];
	const struct group *g = p->group;

	switch (ev->kind) {
	case AT_PORT:
		at_port(p, ev);
		break;
	case AT_HOST:
		at_host(p, c, ev);
		break;
	case AT_SENDER:
		at_sender(p, ev);
		break;
	case ASK:
		p->answer_end += g->varies ? draw(1, 2 * g->answer) : g->answer;
		p->awaited = true;
		c->unsent = REQUEST_BYTES;
		conn_push(c);
		break;
	case ANSWER:
		p->written = p->answer_end;
		p->progress_ns = host.now_ns;
		send_new(p);
		break;
	case SENDER_TIMER:
		on_sender_timer(p);
		break;
	case ACK_TIMER:
		if (c->segments && c->high == ev->end)
			conn_ack(c);
		break;
	}
}

void network_init(u32 rate_mbit, u32 depth, u32 told_mbit)
{
	host_init(told_mbit);
	host.transmit = from_host;
	net = (struct network) {
		.rate_mbit = rate_mbit,
		.depth = depth,
		.mss = MSS,
		.scale = 7,
		.since_ns = host.now_ns,
	};
	nr_events = 0;
	order = 0;
	port_ns = 0;
}

void network_add(struct group *g)
{
	unsigned int i;

	g->first = &conns[host.nr_conns];
	g->rtt_us = g->rtt_us ?: 50;
	for (i = 0; i < g->senders; i++) {
		u32 seq = -draw_size(1, MB);

		peers[host.nr_conns] = (struct peer) {
			.group = g,
			.una = seq,
			.next = seq,
			.written = seq,
			.repaired = seq,
			.recover = seq,
			.answer_end = seq,
			.cwnd = 10 * net.mss,
			.ssthresh = ~0U,
			.progress_ns = host.now_ns,
			.timer_ns = NEVER,
		};
		conn_open(g->first + i, net.mss, net.scale, g->rtt_us, seq);
	}
	if (g->answer)
		begin_round(g, host.now_ns);
}

void network_run(u64 ns)
{
	u64 end_ns = host.now_ns + ns;

	while (host.now_ns < end_ns) {
		u64 next_ns = min3(end_ns, host_timer_ns(),
				   nr_events ? heap[0].ns : NEVER);

		if (host.sched.waiting && next_ns > port_ns)
			net.idle_ns += next_ns - max(port_ns, host.now_ns);
		host_run_until(next_ns);
		if (nr_events && heap[0].ns <= host.now_ns) {
			struct event ev = take();

			handle(&ev);
		}
	}
}

/* Forget what has been measured so far. */
void network_measure(void)
{
	unsigned int i;

	for (i = 0; i < host.nr_conns; i++) {
		peers[i].group->bytes = 0;
		peers[i].group->rounds = 0;
		peers[i].group->longest_round_ns = 0;
		conns[i].locks = 0;
	}
	net.since_ns = host.now_ns;
	net.idle_ns = 0;
	net.queue_sum = 0;
	net.segments = 0;
	net.drops = 0;
	net.timeouts = 0;
}

/* The share of the link that the group has had. */
u32 network_percent(const struct group *g)
{
	return g->bytes * 800000 / net.rate_mbit / (host.now_ns - net.since_ns);
}
