// SPDX-License-Identifier: GPL-2.0-only
#include "script.h"

static struct conn *prompt;

void begin(void)
{
	host_init(1000);
	prompt = NULL;
}

/* Its windows are exact to the byte. */
struct conn *new_conn(void)
{
	struct conn *c = &conns[host.nr_conns];

	conn_open(c, MSS, 0, RTT_US, -5000);
	return c;
}

/* Connections that have had a few answers of this size, one at a time. The link
 * is crowded meanwhile, so that their windows stay small.
 */
struct conn *new_conns(unsigned int count, u32 bytes, u32 think_us)
{
	struct conn *first = &conns[host.nr_conns], *c;
	unsigned int i;

	for (i = 0; i < count; i++)
		new_conn();
	for (c = first; c < first + count; c++) {
		for (i = 0; i < (think_us ? 8 : 3); i++) {
			crowd_the_link();
			exchange(c, bytes, think_us);
		}
	}
	wait_us(200);
	/* Scripted data arrives faster than any link would carry it. */
	rxc_estimate_init(&host.sched, host.rate_mbit);
	return first;
}

void wait_us(u64 us)
{
	host_run_until(host.now_ns + us * US);
}

/* Data comes in one batch, and is acknowledged. */
void arrive(struct conn *c, u32 bytes)
{
	c->segments += (bytes + c->mss - 1) / c->mss;
	c->high += bytes;
	c->ack = c->high;
	conn_ack(c);
}

/* Of two segments, the first is lost. */
void arrive_after_gap(struct conn *c)
{
	c->segments++;
	c->high += 2 * c->mss;
	conn_ack(c);
}

/* Returns false if the request is held. */
bool ask(struct conn *c)
{
	c->unsent = REQUEST;
	return conn_push(c);
}

static void until_next_expiry(void)
{
	check(host_timer_ns() != NEVER);
	host_run_until(max(host.now_ns, host_timer_ns()));
}

void until_sent(struct conn *c)
{
	while (c->held)
		until_next_expiry();
}

/* A message comes two segments at a time, as window and link allow. */
void answer(struct conn *c, u32 bytes)
{
	while (bytes) {
		u32 batch = min(bytes, 2 * c->mss);

		while (room(c) < min(batch, c->mss))
			until_next_expiry();
		if (room(c) < batch)
			batch = c->mss;
		arrive(c, batch);
		bytes -= batch;
		wait_us(bytes ? RTT_US : 0);
	}
}

/* Another server answers promptly meanwhile, so the delay is not a queue's. */
static void think(u32 us)
{
	wait_us(us - RTT_US);
	prompt = prompt ?: new_conn();
	exchange(prompt, 100, 0);
	crowd_the_link();
}

void exchange(struct conn *c, u32 bytes, u32 think_us)
{
	ask(c);
	until_sent(c);
	if (think_us)
		think(think_us);
	wait_us(RTT_US);
	answer(c, bytes);
}

/* Returns how many of the requests are held. */
unsigned int ask_all(struct conn *first, unsigned int count)
{
	unsigned int i;

	for (i = 0; i < count; i++)
		ask(first + i);
	return count_held(first, count);
}

unsigned int count_held(const struct conn *first, unsigned int count)
{
	unsigned int held = 0;

	while (count--)
		held += first[count].held;
	return held;
}

/* Many flows compete for a moment, and close. The link is then free again. */
void crowd_the_link(void)
{
	struct conn *first = &conns[host.nr_conns];
	unsigned int i, count = 0;

	while (count_held(first, count) < 16) {
		check(++count < 500);
		ask(new_conn());
	}
	for (i = 0; i < count; i++)
		conn_leave(first + i);
	host.nr_conns -= count;
}

/* Far more comes without credit than the link can carry in a moment. */
void load_the_link(void)
{
	struct conn *c = new_conn();

	arrive(c, 60 * MSS + 1);
	conn_leave(c);
	host.nr_conns--;
}
