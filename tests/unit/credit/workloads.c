// SPDX-License-Identifier: GPL-2.0-only
/* Properties that hold with stock senders behind one port. */
#include "network.h"

/* The time in which the link carries @bytes. */
static u64 time_for(u64 bytes)
{
	return bytes * 8000 / net.rate_mbit;
}

static void draw_network(void)
{
	u32 rate_mbit = draw_size(1000, 25000);

	network_init(rate_mbit, 64 * MB, rate_mbit);
	net.scale = draw(0, 8);
	host.late_ns = draw(0, 5 * US);
}

static u32 idle_percent(void)
{
	return net.idle_ns * 100 / (host.now_ns - net.since_ns);
}

/* The port holds 64 KB, or what the link carries in 100 us. */
static void workloads__incast_fills_the_link_and_loses_nothing(void)
{
	struct group g = { .senders = draw_size(40, 400) };

	draw_network();
	net.depth = max(64 * KB, net.rate_mbit * 100 / 8);
	/* The end of a first answer shows only by a short segment. */
	g.answer = draw(1 * MB, 2 * MB) / g.senders | 1;
	g.rtt_us = draw(10, 50);
	g.cuts = one_in(2);
	network_add(&g);
	network_run(time_for(4 * MB));
	check_at_most(net.drops, 0);
	network_measure();
	network_run(time_for(8 * MB));
	check_at_least(network_percent(&g), 85);
	check_at_most(idle_percent(), 10);
	check_at_most(net.drops, 0);
}

/* Each flow has many turns, and all come to their last together. */
static void workloads__long_line_ends_without_a_burst(void)
{
	struct group g = {
		.senders = draw(150, 250),
		.answer = draw(20 * KB, 30 * KB) | 1,
		.rtt_us = 80,
	};

	network_init(1000, 32 * KB, 1000);
	net.scale = 7;
	network_add(&g);
	network_run(time_for(16 * MB));
	check_at_most(net.drops, 0);
}

/* Everybody is served. Where nothing is lost, a timeout would be a
 * sender that was left without room.
 */
static void workloads__no_mix_leaves_a_sender_stuck(void)
{
	struct group groups[3] = {}, *g;

	draw_network();
	net.mss = one_in(4) ? 8948 : MSS;
	net.scale = draw(0, 12);
	net.loss_one_in = one_in(4) ? 200 : 0;
	for (g = groups; g < groups + 3; g++) {
		g->senders = draw_size(1, 60);
		g->answer = one_in(6) ? 0 : draw_size(1, MB / g->senders);
		g->varies = one_in(2);
		g->cuts = one_in(2);
		g->think_us = one_in(2) ? 0 : draw_size(10, 2000);
		g->pause_us = draw_size(100, 5000);
		g->rtt_us = draw_size(10, 1000);
		network_add(g);
	}
	network_run(time_for(16 * MB));
	net.ending = true;
	network_run(5000 * MS);
	for (g = groups; g < groups + 3; g++)
		check(g->bytes && !g->unanswered);
	check(!net.timeouts || net.loss_one_in);
	host_settle();
}

static void workloads__lone_download_needs_the_link_once_in_64_kb(void)
{
	struct group g = { .senders = 1 };

	draw_network();
	net.scale = 7;
	g.rtt_us = draw(10, 200);
	network_add(&g);
	network_run(time_for(8 * MB));
	network_measure();
	network_run(time_for(8 * MB));
	check_at_least(network_percent(&g), 98);
	check_range(g.bytes / max(g.first->locks, 1U), 56 * KB, 256 * KB);
}

static void workloads__download_is_not_starved_by_slow_servers(void)
{
	struct group download = { .senders = 1 };
	struct group slow[8];
	unsigned int i;

	network_init(1000, MB, 1000);
	network_add(&download);
	for (i = 0; i < 8; i++) {
		slow[i] = (struct group){ .senders = 60, .answer = 1400,
					  .think_us = 1000 };
		network_add(slow + i);
	}
	network_run(60 * MS);
	network_measure();
	network_run(40 * MS);
	check_at_least(network_percent(&download), 40);
}

static void workloads__far_download_is_not_starved_by_near_servers(void)
{
	struct group polls = { .senders = 16, .answer = 4000,
			       .pause_us = 2000 };
	struct group far = { .senders = 1, .rtt_us = 1000 };

	network_init(1000, MB, 1000);
	network_add(&polls);
	network_add(&far);
	network_run(30 * MS);
	network_measure();
	network_run(50 * MS);
	check_at_least(network_percent(&far), 60);
	check_at_least(polls.rounds, 10);
}

static void workloads__small_answers_pass_an_incast(void)
{
	struct group incast = { .senders = 200, .answer = 20000 };
	struct group small = { .senders = 1, .answer = 500, .pause_us = 300 };

	network_init(1000, 64 * KB, 1000);
	network_add(&small);
	network_run(2 * MS);
	network_add(&incast);
	network_run(80 * MS);
	check_at_most(small.longest_round_ns, 1 * MS);
	check_at_least(network_percent(&incast), 85);
}

static void workloads__slow_servers_do_not_overflow_the_port(void)
{
	struct group g = { .senders = 200, .answer = 5000, .think_us = 1000 };

	network_init(1000, 64 * KB, 1000);
	network_add(&g);
	network_run(50 * MS);
	network_measure();
	network_run(100 * MS);
	check_at_least(network_percent(&g), 70);
	check_at_most(net.drops, 0);
}

const struct test_case workload_cases[] = {
	SEEDED(workloads__incast_fills_the_link_and_loses_nothing, 20),
	SEEDED(workloads__long_line_ends_without_a_burst, 20),
	SEEDED(workloads__no_mix_leaves_a_sender_stuck, 40),
	SEEDED(workloads__lone_download_needs_the_link_once_in_64_kb, 5),
	CASE(workloads__download_is_not_starved_by_slow_servers),
	CASE(workloads__far_download_is_not_starved_by_near_servers),
	CASE(workloads__small_answers_pass_an_incast),
	SEEDED(workloads__slow_servers_do_not_overflow_the_port, 3),
	{}
};
