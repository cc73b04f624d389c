// SPDX-License-Identifier: GPL-2.0-only
/* Random sequences of all that a socket can do, however unlikely. */
#include "host.h"

static u32 draw_rate(void)
{
	return one_in(2) ? draw_size(1000, 100000) :
			   draw_size(1, RXC_MAX_RATE_MBIT);
}

static void open_any(struct conn *c)
{
	u32 mss = one_in(2) ? MSS : one_in(8) ? 65000 : draw_size(88, 9000);
	u32 seq = one_in(2) ? -draw_size(1, MB) : draw(0, ~0U);

	if (one_in(4))
		seq += 1U << 31;
	conn_open(c, mss, draw(0, 14), draw_size(0, 2000), seq);
}

/* The peer keeps to the window that it was told, or rarely only to TCP's. */
static void receive(struct conn *c, u32 bytes)
{
	u32 most = one_in(50) ? rxc_span(c->high, c->tcp_edge) : room(c);
	bool in_order = c->ack == c->high && !one_in(40);

	bytes = min(bytes, most);
	if (bytes > c->mss && one_in(2))
		bytes -= bytes % c->mss;
	c->segments += (bytes + c->mss - 1) / c->mss;
	c->high += bytes;
	if (in_order)
		c->ack = c->high;
	if (one_in(20))
		c->rcv_mss = one_in(2) ? c->mss : draw(88, c->mss);
}

/* A retransmission fills some of a gap, or is a duplicate. */
static void receive_again(struct conn *c)
{
	c->ack += one_in(2) ? c->high - c->ack : draw(0, c->high - c->ack);
	c->segments += draw(1, 3);
}

static void write_some(struct conn *c)
{
	c->unsent += one_in(4) ? draw_size(1, 4 * MB) : draw(1, 100);
	c->overdue = c->held && one_in(10);
	c->may_hold = !one_in(10);
	conn_push(c);
}

static void any_event(struct conn *c, u32 usual_bytes)
{
	u32 kind = draw(0, 99);

	if (!c->open) {
		open_any(c);
	} else if (kind < 55) {
		receive(c, one_in(2) ? usual_bytes : draw_size(1, MB));
		if (one_in(8))
			write_some(c);
		else if (!one_in(8))
			conn_ack(c);
	} else if (kind < 80) {
		write_some(c);
	} else if (kind < 94) {
		if (c->ack != c->high || one_in(8))
			receive_again(c);
		conn_ack(c);
	} else if (kind < 98) {
		c->buffer = one_in(2) ? 6 * MB : draw_size(0, 512 * MB);
		conn_ack(c);
	} else {
		conn_leave(c);
	}
}

static void events__keep_the_invariants(void)
{
	u32 flows = draw_size(1, 64), usual_bytes = draw_size(1, 256 * KB);
	u32 step_ns = draw_size(100, 2 * MS), i;

	host_init(draw_rate());
	host.now_ns = (u64)draw_size(1000, ~0U) * MS;
	host.late_ns = one_in(2) ? 0 : draw_size(1, 200 * US);
	for (i = 0; i < flows; i++)
		open_any(&conns[i]);

	for (i = 0; i < 1500; i++) {
		u64 pause_ns = one_in(3) ? 0 : draw(0, step_ns);

		if (one_in(200))
			pause_ns = draw_size(1000, 100000000) * US;
		host_run_until(host.now_ns + pause_ns);
		if (one_in(2000))
			host.rate_mbit = draw_rate();
		any_event(&conns[draw(0, flows - 1)], usual_bytes);
	}
	host_settle();
}

/* Even beside flows that compete, and whatever it writes. Its first write could
 * be a request, unless it is long.
 */
static void events__of_a_flow_that_only_sends_never_need_the_link(void)
{
	struct conn *upload = &conns[16];
	bool client = one_in(2);
	u32 i;

	host_init(draw_rate());
	for (i = 0; i <= 16; i++)
		open_any(&conns[i]);
	upload->may_hold = client;
	upload->unsent = client ? 2 * upload->mss : 1;

	for (i = 0; i < 500; i++) {
		host_run_until(host.now_ns + draw_size(0, 5 * MS));
		any_event(&conns[draw(0, 15)], 20000);
		check(conn_push(upload));
		conn_ack(upload);
		upload->unsent = draw_size(1, MB);
	}
	check(!upload->locks);
}

const struct test_case event_cases[] = {
	SEEDED(events__keep_the_invariants, 1000),
	SEEDED(events__of_a_flow_that_only_sends_never_need_the_link, 20),
	{}
};
