// SPDX-License-Identifier: GPL-2.0-only
/*
 * Traffic in rounds: ask every connection for its share of a block, and wait
 * for the last byte before asking again. With many connections that is incast;
 * with one it is request and response.
 */

#include <stdio.h>
#include <stdlib.h>

#include "client.h"

struct share {
	struct conn *conn;
	u64 bytes;
	u64 delay;		/* of its request, in this round */
};

static int by_delay(const void *a, const void *b)
{
	const struct share *x = a, *y = b;

	return (x->delay > y->delay) - (x->delay < y->delay);
}

/* Add what arrives to @bytes. Return false if the time limit cuts it short. */
static bool run_round(struct share *shares, size_t count, u64 start,
		      u64 *bytes)
{
	size_t asked = 0, answered = 0;

	while (answered < count && client_now() < opt.time_limit) {
		u64 due = NEVER;

		if (asked < count)
			due = start + shares[asked].delay;
		if (due <= client_now()) {
			conn_fetch(shares[asked].conn, opt.request,
				   shares[asked].bytes);
			asked++;
		} else if (client_wait(min_u64(due, opt.time_limit))) {
			answered++;
		}
	}
	for (size_t i = 0; i < asked; i++)
		*bytes += conn_received(shares[i].conn);
	return answered == count;
}

static int run_rounds(size_t count)
{
	struct share *shares = resize(NULL, 0, count, sizeof(*shares));
	u64 *times = resize(NULL, 0, opt.rounds, sizeof(*times));
	u64 bytes = 0, elapsed = 0;
	size_t done = 0;

	for (size_t i = 0; i < count; i++) {
		shares[i].conn = conn_open(path_get(opt.args[i % opt.nr_args]));
		shares[i].bytes = opt.block / count + (i < opt.block % count);
	}
	client_start();

	while (done < opt.rounds) {
		u64 start;
		bool whole;

		if (done && opt.gap)
			client_wait(min_u64(client_now() + opt.gap,
					    opt.time_limit));
		for (size_t i = 0; i < count; i++)
			shares[i].delay = random_jitter();
		qsort(shares, count, sizeof(*shares), by_delay);

		start = client_read_clock();
		whole = run_round(shares, count, start, &bytes);
		times[done] = client_read_clock() - start;
		elapsed += times[done];
		if (!whole)
			break;
		done++;
	}
	client_finish();

	client_print_summary(done == opt.rounds, bytes, elapsed);
	printf("  \"round_us\": [");
	for (size_t i = 0; i < done; i++)
		printf("%s%.3f", i ? ", " : "", to_us(times[i]));
	printf("]\n}\n");

	free(times);
	free(shares);
	return done == opt.rounds ? 0 : EXIT_TIME_LIMIT;
}

int run_incast(void)
{
	size_t senders = opt.connections ?: opt.nr_args;

	if (opt.block < senders)
		error(EXIT_USAGE, 0,
		      "--block: %llu bytes are too few for %zu senders",
		      opt.block, senders);
	return run_rounds(senders);
}

int run_rr(void)
{
	/* On the wire, the size that was asked for includes our header. */
	opt.request -= sizeof(struct request);
	return run_rounds(1);
}
