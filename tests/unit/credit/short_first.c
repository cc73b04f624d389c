// SPDX-License-Identifier: GPL-2.0-only
/* Short messages beside long ones. */
#include "network.h"
#include "script.h"

#define SHORT	500

/* So many short messages arrive in the course of a long one. */
static struct conn *long_and_short(unsigned int shorts)
{
	struct conn *bulk = new_conn();

	answer(bulk, 100 * MSS);
	while (shorts--) {
		arrive(new_conn(), SHORT);
		answer(bulk, 50 * MSS);
	}
	return bulk;
}

static void short__go_first_only_in_the_course_of_a_long_message(void)
{
	struct conn *bulk;

	begin();
	bulk = long_and_short(0);
	answer(new_conn(), 20 * MSS + 1);
	answer(bulk, 50 * MSS);
	check(!host.sched.short_first);

	arrive(new_conn(), SHORT);
	check(ask(bulk));
	answer(bulk, 200 * MSS);
	check(!host.sched.short_first);

	long_and_short(1);
	check(host.sched.short_first);
	check_range(host.notes[RXC_SHORT_FIRST_ENTRIES], 1, 1);
}

static bool first_after(u64 ms)
{
	wait_us(ms * 1000);
	arrive(new_conn(), SHORT);
	return host.sched.short_first;
}

static void short__go_first_for_longer_the_more_there_are(void)
{
	begin();
	long_and_short(1);
	check(first_after(90));
	check(!first_after(20));

	long_and_short(50);
	check(first_after(900));
	check(!first_after(200));
}

/* Its room after an end, at which it has used up any wider window. */
static u32 idle_room(void)
{
	struct conn *c = new_conn();

	arrive(c, SHORT);
	return room(c);
}

static void short__need_no_grant_except_in_a_crowd(void)
{
	begin();
	long_and_short(1);
	check_range(idle_room(), 10000, 8 * MSS);
	crowd_the_link();
	check_range(idle_room(), 2 * MSS, 2 * MSS);
}

static void short__need_a_grant_after_an_overflow(void)
{
	begin();
	long_and_short(1);
	rxc_estimate_overflow(&host.sched);
	check_range(idle_room(), 2 * MSS, 2 * MSS);
}

static void short__leave_bulk_its_window_where_a_crowd_overflows(void)
{
	struct conn *bulk;
	u32 share;

	begin();
	bulk = long_and_short(1);
	crowd_the_link();
	share = rxc_window_wanted(&host.sched, &bulk->flow);
	host.sched.est.wary_ns = ~0ULL;
	check_at_least(rxc_window_wanted(&host.sched, &bulk->flow),
		       share * 5 / 4);
}

/* The clock is two slacks ahead at most, which is 18 KB. */
static void short__requests_leave_early_but_not_in_bursts(void)
{
	struct conn *first, *bulk;
	unsigned int i;

	begin();
	bulk = long_and_short(1);
	first = &conns[host.nr_conns];
	for (i = 0; i < 5; i++)
		new_conn();
	wait_us(2000);
	arrive(bulk, 8 * MSS);
	check(host.sched.clock_ns > host.now_ns);
	check(ask(first));
	check_at_least(ask_all(first + 1, 4), 1);
}

static void short__request_leaves_no_wide_window(void)
{
	struct conn *c;

	begin();
	long_and_short(1);
	wait_us(2000);
	c = new_conn();
	check(ask(c));
	wait_us(RTT_US);
	check_range(room(c), 2 * MSS, 2 * MSS);
}

static void short__after_a_long_one_is_a_new_message(void)
{
	struct conn *c;

	begin();
	long_and_short(1);
	c = new_conn();
	answer(c, 100 * MSS + 1);
	wait_us(3 * RTT_US);
	arrive(c, SHORT);
	check_range(rxc_received(&c->flow), SHORT, SHORT);
}

/* The first message ends on a full segment, so its end goes unseen. */
static void short__after_a_silence_is_no_loss(void)
{
	struct conn *c;

	begin();
	long_and_short(6);
	c = new_conn();
	answer(c, 10 * MSS);
	wait_us(300000);
	arrive(c, room(c));
	check(host.sched.short_first);
	check_at_most(host.notes[RXC_LOSSES], 0);
}

static struct group downloads, calls, answers;

static void download_beside_calls(u32 rate_mbit, unsigned int flows, u32 rtt_us)
{
	network_init(rate_mbit, 64 * MB, rate_mbit);
	net.scale = 7;
	downloads = (struct group){ .senders = flows, .rtt_us = rtt_us,
				    .cuts = one_in(2) };
	calls = (struct group){ .senders = 1, .answer = SHORT, .pause_us = 500,
				.rtt_us = rtt_us };
	network_add(&downloads);
	network_add(&calls);
}

/* In the time that the link needs for as much, the first windows are used up.
 */
static void settle_and_measure(void)
{
	u64 ns = 8000ULL * 8 * MB / net.rate_mbit;

	network_run(2 * ns);
	network_measure();
	network_run(ns);
}

static void short__meet_a_short_queue_and_cost_no_goodput(void)
{
	u32 rtt_us = draw(20, 200);

	download_beside_calls(draw_size(1000, 10000), draw(1, 5), rtt_us);
	settle_and_measure();
	check_at_least(network_percent(&downloads), 97);
	check_at_most(calls.longest_round_ns,
		      rtt_us * US + 2 * rxc_slack_ns(&host.sched));
}

static void short__leave_downloads_their_rate_behind_a_foreign_queue(void)
{
	download_beside_calls(1000, 1, 50);
	network_run(20 * MS);
	net.foreign_us = 500;
	settle_and_measure();
	check_at_least(network_percent(&downloads), 95);
}

static void short__many_downloads_are_no_crowd(void)
{
	download_beside_calls(1000, 20, 50);
	settle_and_measure();
	check(rxc_admits_short(&host.sched));
}

/* The answers alone would fill the link. */
static void short__and_medium_go_first_but_bulk_keeps_a_share(void)
{
	download_beside_calls(1000, 20, 50);
	answers = (struct group){ .senders = 5, .answer = 100 * KB + 1,
				  .rtt_us = 50 };
	network_add(&answers);
	settle_and_measure();
	check_range(network_percent(&downloads), 15, 30);
	check_at_least(network_percent(&answers), 65);
}

static void short__and_medium_have_wider_windows_than_bulk(void)
{
	download_beside_calls(1000, 20, 400);
	answers = (struct group){ .senders = 1, .answer = 100 * KB + 1,
				  .rtt_us = 400 };
	network_add(&answers);
	settle_and_measure();
	check_at_least(network_percent(&answers), 18);
}

const struct test_case short_cases[] = {
	CASE(short__go_first_only_in_the_course_of_a_long_message),
	CASE(short__go_first_for_longer_the_more_there_are),
	CASE(short__need_no_grant_except_in_a_crowd),
	CASE(short__need_a_grant_after_an_overflow),
	CASE(short__leave_bulk_its_window_where_a_crowd_overflows),
	CASE(short__requests_leave_early_but_not_in_bursts),
	CASE(short__request_leaves_no_wide_window),
	CASE(short__after_a_long_one_is_a_new_message),
	CASE(short__after_a_silence_is_no_loss),
	SEEDED(short__meet_a_short_queue_and_cost_no_goodput, 12),
	CASE(short__leave_downloads_their_rate_behind_a_foreign_queue),
	CASE(short__many_downloads_are_no_crowd),
	CASE(short__and_medium_go_first_but_bulk_keeps_a_share),
	CASE(short__and_medium_have_wider_windows_than_bulk),
	{}
};
