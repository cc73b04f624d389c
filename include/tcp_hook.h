/* SPDX-License-Identifier: GPL-2.0-only */
/* Recognising TCP's segments in a netfilter hook, for IPv4 and IPv6. */
#ifndef DCTCP_EXT_TCP_HOOK_H
#define DCTCP_EXT_TCP_HOOK_H

#include <linux/netfilter.h>
#include <net/tcp.h>

/* A segment behind IPv6 extension headers does not count as TCP. */
static inline bool tcp_hook_is_tcp(const struct sk_buff *skb,
				   const struct nf_hook_state *state)
{
	u8 protocol = state->pf == NFPROTO_IPV4 ? ip_hdr(skb)->protocol :
						  ipv6_hdr(skb)->nexthdr;

	return protocol == IPPROTO_TCP;
}

/* Is this a BIG TCP packet with a hop-by-hop header? Some kernels add one to a
 * socket's packets above 64 KB, which must be treated like its other packets.
 * @skb must have been built by TCP, so that its headers are linear.
 */
static inline bool tcp_hook_is_jumbo(const struct sk_buff *skb,
				     const struct nf_hook_state *state)
{
	const struct ipv6hdr *ip6 = ipv6_hdr(skb);
	const struct ipv6_opt_hdr *hop = (const void *)(ip6 + 1);

	return state->pf == NFPROTO_IPV6 && !ip6->payload_len &&
	       ip6->nexthdr == NEXTHDR_HOP && hop->nexthdr == IPPROTO_TCP;
}

/* Is this a reset, or the first SYN-ACK of a Fast Open connection? TCP may look
 * up a route for these alone, and the hooks need no socket lock for them.
 */
static inline bool tcp_hook_is_reply(const struct sk_buff *skb)
{
	const struct tcphdr *th = tcp_hdr(skb);

	return th->rst || (th->syn && th->ack &&
			   inet_sk_state_load(skb->sk) == TCP_SYN_RECV);
}

/* Does this segment come straight from its TCP socket? Tunnels, VRFs and ipvlan
 * pass a segment through the hook a second time, encapsulated or with skb->dev
 * set, and perhaps without the socket lock. An NFQUEUE ahead of the hook gives
 * a segment back without that lock too, and with a reference to its route,
 * which TCP itself only borrows from the socket.
 *
 * If so, the socket is locked, except perhaps for tcp_hook_is_reply(), and for
 * the ACKs that newer kernels attribute to a listener.
 */
static inline bool tcp_hook_from_socket(const struct sk_buff *skb,
					const struct nf_hook_state *state)
{
	const struct sock *sk = state->sk;

	return sk && sk == skb->sk && !skb->dev && sk_fullsock(sk) &&
	       sk->sk_type == SOCK_STREAM && sk->sk_protocol == IPPROTO_TCP &&
	       (tcp_hook_is_tcp(skb, state) || tcp_hook_is_jumbo(skb, state)) &&
	       (skb_dst_is_noref(skb) || tcp_hook_is_reply(skb));
}

/* The request socket of a SYN-ACK. NULL for a SYN cookie or any other
 * packet.
 */
static inline struct request_sock *
tcp_hook_synack_of(const struct sk_buff *skb, const struct nf_hook_state *state)
{
	const struct sock *sk = skb->sk;

	if (!sk || sk->sk_state != TCP_NEW_SYN_RECV || skb->dev ||
	    !tcp_hook_is_tcp(skb, state) || !tcp_hdr(skb)->syn)
		return NULL;
	return inet_reqsk(sk)->rsk_listener ? inet_reqsk(sk) : NULL;
}

#endif
