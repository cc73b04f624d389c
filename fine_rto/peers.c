// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which peers lately held back the ACK of a lone segment.
 *
 * A connection learns that at the price of one duplicate, which is a large
 * share of a brief one. This table passes the lesson on to the next. It is only
 * a hint, so entries collide, expire and are accessed without a lock.
 */
#include <linux/hash.h>
#include <net/ipv6.h>

#include "internal.h"

#define FINE_RTO_PEER_TTL	(60 * HZ)

static u32 fine_rto_peer_key(const struct sock *sk)
{
#if IS_ENABLED(CONFIG_IPV6)
	if (sk->sk_family == AF_INET6)
		return ipv6_addr_hash(&sk->sk_v6_daddr);
#endif
	return (__force u32)sk->sk_daddr;
}

static struct fine_rto_peer *fine_rto_peer(const struct fine_rto *st, u32 key)
{
	return &st->net->peers[hash_32(key, FINE_RTO_PEER_BITS)];
}

void fine_rto_peer_held(const struct fine_rto *st)
{
	u32 key = fine_rto_peer_key(st->sk);
	struct fine_rto_peer *peer = fine_rto_peer(st, key);

	WRITE_ONCE(peer->key, key);
	WRITE_ONCE(peer->held_at, tcp_jiffies32);
}

bool fine_rto_peer_holds(const struct fine_rto *st)
{
	u32 key = fine_rto_peer_key(st->sk);
	const struct fine_rto_peer *peer = fine_rto_peer(st, key);

	return READ_ONCE(peer->key) == key &&
	       tcp_jiffies32 - READ_ONCE(peer->held_at) < FINE_RTO_PEER_TTL;
}
