// SPDX-License-Identifier: GPL-2.0-only
/* Which requests are held, and until when. */
#include "script.h"

/* A client whose next request would have to wait. */
static struct conn *behind_a_debt(u32 answer)
{
	struct conn *c;

	begin();
	c = new_conns(1, answer, 0);
	load_the_link();
	return c;
}

static void hold__is_never_for_a_reply(void)
{
	struct conn *c = behind_a_debt(2000);

	c->may_hold = false;
	check(ask(c));
}

static void hold__is_not_for_an_answer_no_larger_than_its_request(void)
{
	check(ask(behind_a_debt(REQUEST)));
	check(!ask(behind_a_debt(10 * REQUEST)));
}

static void hold__is_not_for_a_heartbeat_without_answer(void)
{
	struct conn *c;

	begin();
	c = new_conn();
	ask(c);
	wait_us(100000);
	load_the_link();
	check(ask(c));
}

static void hold__is_for_the_first_request_of_a_connection(void)
{
	begin();
	load_the_link();
	check(!ask(new_conn()));
}

static void hold__is_not_for_the_rest_of_a_request(void)
{
	struct conn *c = behind_a_debt(2000);

	ask(c);
	until_sent(c);
	load_the_link();
	check(ask(c));
}

static void hold__is_not_for_a_flow_in_mid_message(void)
{
	struct conn *c = behind_a_debt(20000);

	ask(c);
	until_sent(c);
	arrive(c, 2 * MSS);
	load_the_link();
	check(ask(c));
}

static void hold__outlasts_further_writes(void)
{
	struct conn *c = behind_a_debt(2000);

	check(!ask(c));
	check(!ask(c));
}

static void hold__ends_when_tcp_insists(void)
{
	struct conn *c = behind_a_debt(2000);

	check(!ask(c));
	c->overdue = true;
	check(conn_push(c));
	check(host.notes[RXC_HOLD_TIMEOUTS] == 1);
}

/* With data unread, a close would discard the request. */
static void hold__ends_when_data_arrives(void)
{
	struct conn *c = behind_a_debt(2000);

	check(!ask(c));
	arrive(c, 100);
	wait_us(0);
	check(!c->held);
}

/* What is awaited may all come at once, into a port of 32 KB. */
static void awaited__answers_are_bounded_while_servers_pause(void)
{
	struct conn *c;

	begin();
	c = new_conns(100, 2000, 0);
	ask_all(c, 100);
	wait_us(2000);
	check_range((100 - count_held(c, 100)) * 2000, 6000, 32 * KB);
}

static void awaited__answers_are_given_up(void)
{
	struct conn *c;

	begin();
	c = new_conns(100, 2000, 0);
	ask_all(c, 100);
	wait_us(20000);
	check_at_most(count_held(c, 100), 0);
}

/* A later request has been answered, so the servers are not all pausing. */
static void awaited__answers_that_are_overtaken_stop_nobody(void)
{
	struct conn *c;
	unsigned int sent;

	begin();
	c = new_conns(60, 2000, 0);
	ask_all(c, 60);
	wait_us(500);
	sent = 60 - count_held(c, 60);
	arrive(c + sent - 1, 2000);
	wait_us(1000);
	check_at_least(60 - count_held(c, 60), sent * 3 / 2);
}

static void awaited__answer_of_one_server_stops_nobody(void)
{
	struct conn *c;

	begin();
	c = new_conns(2, 40000, 0);
	wait_us(20000);
	check(ask(c));
	wait_us(1000);
	check(ask(c + 1));
}

/* A think time of 2 ms is time for all their answers, but these come at random,
 * and need a port that is partly idle.
 */
static void slow__servers_are_asked_at_a_pace(void)
{
	struct conn *c;
	unsigned int sent;

	begin();
	c = new_conns(100, 1400, 2000);
	sent = 100 - ask_all(c, 100);
	check(host.notes[RXC_PACED_REQUESTS]);
	check_at_most(sent, 70);
	wait_us(300);
	check_range((100 - count_held(c, 100) - sent) * 1466,
		    BYTES_IN_MS * 0.3 * 0.4, BYTES_IN_MS * 0.3 * 1.1);
}

/* The first of 100 slow servers. Its last answer has nearly used its window. */
static struct conn *slow_and_narrow(void)
{
	struct conn *c;

	begin();
	c = new_conns(100, 2000, 2000);
	crowd_the_link();
	ask(c);
	until_sent(c);
	arrive(c, room(c) - 10);
	return c;
}

/* Many flows now wait for a wider window. */
static void fill_the_line(void)
{
	unsigned int i;

	crowd_the_link();
	load_the_link();
	for (i = 0; i < 40; i++)
		arrive(new_conn(), 2 * MSS);
}

static void slow__server_begins_with_one_segment(void)
{
	struct conn *c = slow_and_narrow();

	fill_the_line();
	ask(c);
	until_sent(c);
	check_range(room(c), MSS, 2 * MSS - 1);
}

/* That one segment may have been lost. */
static void slow__server_that_stays_silent_gets_a_second(void)
{
	struct conn *c = slow_and_narrow();

	fill_the_line();
	ask(c);
	wait_us(50000);
	check_at_least(room(c), 2 * MSS);
}

/* Slow is relative to the rate, which changes while the request waits. */
static void slow__server_in_another_line_is_served_once(void)
{
	struct conn *c = slow_and_narrow();

	host.rate_mbit = 10;
	load_the_link();
	check(!ask(c));
	host.rate_mbit = 1000;
	load_the_link();
	ask_all(c + 1, 99);
	host_settle();
	check_at_most(c->updates, 10);
}

const struct test_case request_cases[] = {
	CASE(hold__is_never_for_a_reply),
	CASE(hold__is_not_for_an_answer_no_larger_than_its_request),
	CASE(hold__is_not_for_a_heartbeat_without_answer),
	CASE(hold__is_for_the_first_request_of_a_connection),
	CASE(hold__is_not_for_the_rest_of_a_request),
	CASE(hold__is_not_for_a_flow_in_mid_message),
	CASE(hold__outlasts_further_writes),
	CASE(hold__ends_when_tcp_insists),
	CASE(hold__ends_when_data_arrives),
	CASE(awaited__answers_are_bounded_while_servers_pause),
	CASE(awaited__answers_are_given_up),
	CASE(awaited__answers_that_are_overtaken_stop_nobody),
	CASE(awaited__answer_of_one_server_stops_nobody),
	CASE(slow__servers_are_asked_at_a_pace),
	CASE(slow__server_begins_with_one_segment),
	CASE(slow__server_that_stays_silent_gets_a_second),
	CASE(slow__server_in_another_line_is_served_once),
	{}
};
