// SPDX-License-Identifier: GPL-2.0-only
/* How wide windows are, where messages end, and what follows a silence. */
#include "script.h"

/* A flow in the middle of its first message, with no lease. */
static struct conn *in_mid_message(void)
{
	struct conn *c;

	begin();
	crowd_the_link();
	c = new_conn();
	arrive(c, 2 * MSS);
	return c;
}

/* A flow that used up its window, and has now had its turn for a wider one. */
static struct conn *after_an_update(void)
{
	struct conn *c;

	begin();
	crowd_the_link();
	c = new_conn();
	load_the_link();
	arrive(c, 2 * MSS);
	check(!room(c));
	while (!c->updates)
		wait_us(1);
	return c;
}

static void window__is_rounded_up_to_its_scale(void)
{
	begin();
	conn_open(conns, MSS, 10, RTT_US, 0);
	check_range(room(conns), 2 * MSS, 2 * MSS + KB);
}

static void window__on_a_quiet_link_does_not_slow_a_sender(void)
{
	struct conn *c;

	begin();
	c = new_conn();
	check(ask(c));
	check_at_least(room(c), 10 * MSS);
	wait_us(RTT_US + 2 * 12);
	answer(c, 10 * MSS);
	check_at_least(room(c), 20 * MSS);
}

static void window__grows_by_small_turns(void)
{
	struct conn *c = after_an_update();

	check_range(room(c), 2 * MSS, 9 * KB);
}

static void window__is_a_share_of_the_path(void)
{
	struct conn *c = conns;
	unsigned int i;

	begin();
	crowd_the_link();
	load_the_link();
	for (i = 0; i < 40; i++)
		arrive(new_conn(), 2 * MSS);
	while (!c->updates)
		wait_us(1);
	check_range(room(c), 2 * MSS, 3 * MSS);
}

static void window__of_a_far_flow_is_wider(void)
{
	struct conn *far = conns, *near = conns + 1;
	unsigned int i;

	begin();
	conn_open(far, MSS, 0, 40 * RTT_US, 0);
	new_conn();
	crowd_the_link();
	load_the_link();
	for (i = 0; i < 20; i++)
		arrive(i < 2 ? conns + i : new_conn(), 2 * MSS);
	while (!near->updates)
		wait_us(1);
	check_at_least(room(far), room(near) + MSS);
}

static void window__of_a_lone_download_stays_small_after_an_overflow(void)
{
	struct conn *c;
	unsigned int i;

	begin();
	for (i = 0; i < 20; i++)
		arrive_after_gap(new_conn());
	for (i = 0; i < 20; i++)
		conn_leave(conns + i);
	wait_us(10000);
	c = new_conn();
	c->buffer = 4 * MB;
	answer(c, 200 * MSS);
	check_range(room(c), 2 * MSS, 40 * KB);
}

static void window__lets_back_as_much_as_was_sent(void)
{
	struct conn *c;

	begin();
	crowd_the_link();
	c = new_conn();
	c->unsent = 8 * MSS;
	check(conn_push(c));
	check_at_least(room(c), 8 * MSS);
}

static void window__below_two_segments_wants_an_ack_at_once(void)
{
	struct conn *c;

	begin();
	crowd_the_link();
	c = new_conn();
	check(!c->wants_ack);
	load_the_link();
	arrive(c, MSS);
	check(c->wants_ack);
}

static void window__that_unread_data_shrinks_wants_an_ack_at_once(void)
{
	struct conn *c = in_mid_message();

	arrive(c, 2 * MSS);
	check(!c->wants_ack);
	wait_us(RTT_US);
	c->buffer = c->tcp_edge - c->ack - 2 * MSS;
	arrive(c, 2 * MSS);
	check_at_least(room(c), 2 * MSS);
	check(c->wants_ack);
}

static void message__ends_with_a_short_segment(void)
{
	struct conn *c = in_mid_message();

	check(c->listed);
	arrive(c, 100);
	check(!c->listed);
}

static void message__does_not_end_where_the_window_cut_it(void)
{
	struct conn *c;

	begin();
	crowd_the_link();
	c = conns;
	conn_open(c, MSS, 10, RTT_US, 0);
	check(room(c) % MSS);
	arrive(c, room(c));
	check(c->listed);
}

static void message__does_not_end_behind_a_gap(void)
{
	struct conn *c = in_mid_message();

	c->high += 100;
	arrive_after_gap(c);
	check(c->listed);
}

/* Whole segments, so only its size can tell. */
static void message__ends_at_its_foreseen_size(void)
{
	struct conn *c;

	begin();
	c = new_conns(1, 6 * MSS, 0);
	wait_us(1000);
	crowd_the_link();
	exchange(c, 6 * MSS, 0);
	check(!c->listed);
}

/* What is left of a window lets the next answer begin with a burst. */
static void message__of_foreseen_size_leaves_two_segments_of_window(void)
{
	struct conn *c;
	unsigned int i;

	begin();
	c = new_conn();
	for (i = 0; i < 6; i++) {
		crowd_the_link();
		exchange(c, 20000, 0);
	}
	check_range(room(c), 2 * MSS, 3 * MSS);
}

static void message__may_be_longer_than_foreseen(void)
{
	struct conn *c;

	begin();
	c = new_conns(1, 20000, 0);
	crowd_the_link();
	ask(c);
	until_sent(c);
	answer(c, 12 * MSS);
	wait_us(100);
	check_at_least(room(c), 20000 - 12 * MSS + 2 * MSS);
}

/* A peer that pushes messages, with no request between them. */
static void message__begins_after_a_silence(void)
{
	struct conn *c;
	unsigned int i;

	begin();
	c = new_conn();
	for (i = 0; i < 6; i++) {
		wait_us(5000);
		crowd_the_link();
		answer(c, 20000);
	}
	check_range(room(c), 2 * MSS, 3 * MSS);
}

/* After one answer each, all of one size, the next is taken to have it too. */
static void newcomers__learn_sizes_from_each_other(void)
{
	struct conn *c = NULL;
	unsigned int i;

	begin();
	for (i = 0; i < 4; i++) {
		crowd_the_link();
		c = new_conn();
		exchange(c, 2000, 0);
	}
	ask(c);
	check(rxc_message_rest(&c->flow) == 2000);
}

static void newcomers__learn_think_times_from_each_other(void)
{
	unsigned int i;

	begin();
	for (i = 0; i < 4; i++) {
		crowd_the_link();
		exchange(new_conn(), 2000, 1000);
	}
	host.notes[RXC_PACED_REQUESTS] = 0;
	load_the_link();
	check(!ask(new_conn()));
	check(host.notes[RXC_PACED_REQUESTS]);
}

/* The flow's last segments were lost, and only further ones can show that. */
static void silence__in_mid_message_widens_the_window_once(void)
{
	struct conn *c;
	u32 before;

	begin();
	c = new_conns(1, 20000, 0);
	crowd_the_link();
	ask(c);
	until_sent(c);
	answer(c, 13 * MSS);
	before = room(c);
	wait_us(5000);
	check_at_least(room(c), before + MSS);
	wait_us(1000000);
	check_at_most(room(c), before + 4 * MSS);
}

/* Routing may take 50 ms to avoid a failed link. */
static void silence__after_an_update_repeats_it_for_a_while(void)
{
	struct conn *c = after_an_update();
	u64 since_ns = host.now_ns;
	unsigned int updates;

	wait_us(200);
	updates = c->updates;
	wait_us(2000);
	check(c->updates > updates);
	host_settle();
	check_range(c->update_ns - since_ns, 50 * MS, 200 * MS);
	check_at_most(c->updates, 30);
}

/* Connection tracking takes a fourth for a sign that the peer is gone. */
static void silence__draws_at_most_three_identical_acks(void)
{
	struct conn *c = after_an_update();

	while (host_timer_ns() != NEVER) {
		host_run_until(host_timer_ns());
		check_at_most(c->identical, 3);
	}
}

static void silence__of_a_reader_draws_no_updates(void)
{
	struct conn *c = conns;

	begin();
	crowd_the_link();
	new_conn();
	c->buffer = 0;
	arrive(c, c->tcp_edge - c->high - 1);
	load_the_link();
	arrive(c, 1);
	host_settle();
	check_at_most(c->updates, 2);
}

const struct test_case window_cases[] = {
	CASE(window__is_rounded_up_to_its_scale),
	CASE(window__on_a_quiet_link_does_not_slow_a_sender),
	CASE(window__grows_by_small_turns),
	CASE(window__is_a_share_of_the_path),
	CASE(window__of_a_far_flow_is_wider),
	CASE(window__of_a_lone_download_stays_small_after_an_overflow),
	CASE(window__lets_back_as_much_as_was_sent),
	CASE(window__below_two_segments_wants_an_ack_at_once),
	CASE(window__that_unread_data_shrinks_wants_an_ack_at_once),
	CASE(message__ends_with_a_short_segment),
	CASE(message__does_not_end_where_the_window_cut_it),
	CASE(message__does_not_end_behind_a_gap),
	CASE(message__ends_at_its_foreseen_size),
	CASE(message__of_foreseen_size_leaves_two_segments_of_window),
	CASE(message__may_be_longer_than_foreseen),
	CASE(message__begins_after_a_silence),
	CASE(newcomers__learn_sizes_from_each_other),
	CASE(newcomers__learn_think_times_from_each_other),
	CASE(silence__in_mid_message_widens_the_window_once),
	CASE(silence__after_an_update_repeats_it_for_a_while),
	CASE(silence__draws_at_most_three_identical_acks),
	CASE(silence__of_a_reader_draws_no_updates),
	{}
};
