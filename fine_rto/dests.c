// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the connections to one address know together: whether it answers,
 * whether packets to it are being lost, and how long it delays an ACK.
 *
 * These are hints. Entries are accessed without a lock, and an address that
 * loses its entry to another is left with what each connection knows alone.
 */
#include <linux/hash.h>
#include <net/ipv6.h>

#include "internal.h"

/* After this many retries with no answer, from however many connections, the
 * address gets one each time that its silence has grown by a sixteenth. Any
 * fewer, and a port that drops nearly all could shut the whole host out.
 */
#define FINE_RTO_DEST_RETRIES	64
#define FINE_RTO_DEST_SPACING	16

/* A hint spares the next connections one spurious retransmission, or one slow
 * retry. For a connection a second or fewer, that is not worth a wrong guess.
 */
#define FINE_RTO_DEST_TTL	HZ

static u32 fine_rto_dest_key(const struct sock *sk)
{
#if IS_ENABLED(CONFIG_IPV6)
	if (sk->sk_family == AF_INET6)
		return ipv6_addr_hash(&sk->sk_v6_daddr);
#endif
	return (__force u32)sk->sk_daddr;
}

void fine_rto_dest_attach(struct fine_rto *st)
{
	st->dest_key = fine_rto_dest_key(st->sk);
	st->dest = &st->net->dests[hash_32(st->dest_key, FINE_RTO_DEST_BITS)];
	fine_rto_dest_heard(st);
}

static bool fine_rto_dest_is_ours(const struct fine_rto *st)
{
	return READ_ONCE(st->dest->key) == st->dest_key;
}

static struct fine_rto_dest *fine_rto_dest_claim(const struct fine_rto *st)
{
	struct fine_rto_dest *dest = st->dest;

	if (!fine_rto_dest_is_ours(st)) {
		WRITE_ONCE(dest->key, st->dest_key);
		WRITE_ONCE(dest->retries, 0);
		WRITE_ONCE(dest->lost_at, 0);
		WRITE_ONCE(dest->delay_us, 0);
	}
	return dest;
}

static bool fine_rto_dest_fresh(const struct fine_rto *st, u32 stamp)
{
	return fine_rto_dest_is_ours(st) && stamp &&
	       tcp_jiffies32 - stamp < FINE_RTO_DEST_TTL;
}

/* On every ACK, so it writes to the shared entry only when it must. */
void fine_rto_dest_heard(const struct fine_rto *st)
{
	if (unlikely(READ_ONCE(st->dest->retries)) && fine_rto_dest_is_ours(st))
		WRITE_ONCE(st->dest->retries, 0);
}

/* Asks for one retry, and counts it if it is allowed. */
bool fine_rto_dest_may_retry(const struct fine_rto *st, u32 now_us)
{
	struct fine_rto_dest *dest = fine_rto_dest_claim(st);
	u32 last_us = READ_ONCE(dest->last_retry_at);
	u32 retries = READ_ONCE(dest->retries);
	u32 silence_us = last_us - READ_ONCE(dest->first_retry_at);

	if (retries >= FINE_RTO_DEST_RETRIES &&
	    now_us - last_us < min_t(u32, silence_us / FINE_RTO_DEST_SPACING +
				     READ_ONCE(st->net->min_us),
				     jiffies_to_usecs(TCP_RTO_MIN)))
		return false;

	if (!retries)
		WRITE_ONCE(dest->first_retry_at, now_us);
	WRITE_ONCE(dest->last_retry_at, now_us);
	WRITE_ONCE(dest->retries, retries + 1);
	return true;
}

/* A packet has needed @tries, with the original. The most is kept. */
void fine_rto_dest_set_tries(const struct fine_rto *st, u32 tries)
{
	if (tries < fine_rto_dest_tries(st))
		return;
	WRITE_ONCE(fine_rto_dest_claim(st)->tries, tries);
	WRITE_ONCE(st->dest->lost_at, tcp_jiffies32);
}

u32 fine_rto_dest_tries(const struct fine_rto *st)
{
	if (!fine_rto_dest_fresh(st, READ_ONCE(st->dest->lost_at)))
		return 0;
	return READ_ONCE(st->dest->tries);
}

void fine_rto_dest_set_delay(const struct fine_rto *st)
{
	struct fine_rto_dest *dest = fine_rto_dest_claim(st);

	WRITE_ONCE(dest->delay_us, st->delay_us);
	WRITE_ONCE(dest->delayed_at, tcp_jiffies32);
}

u32 fine_rto_dest_delay_us(const struct fine_rto *st)
{
	if (!fine_rto_dest_fresh(st, READ_ONCE(st->dest->delayed_at)))
		return 0;
	return READ_ONCE(st->dest->delay_us);
}
