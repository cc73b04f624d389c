/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Microsecond retransmission and delayed-ACK timers for a congestion control.
 *
 * Each call belongs in the tcp_congestion_ops hook of the same name, and needs
 * the socket lock that the hook has. The algorithm must keep its own state
 * within the first FINE_RTO_CA_PRIV_SIZE bytes of icsk_ca_priv. A socket that
 * cannot have the timers is left with the kernel's, so nothing here fails.
 */
#ifndef DCTCP_EXT_FINE_RTO_H
#define DCTCP_EXT_FINE_RTO_H

#include <net/tcp.h>

#define FINE_RTO_CA_PRIV_SIZE	(ICSK_CA_PRIV_SIZE - 2 * sizeof(u64))

void fine_rto_init(struct sock *sk);
void fine_rto_release(struct sock *sk);
void fine_rto_pkts_acked(struct sock *sk, const struct ack_sample *sample);
void fine_rto_in_ack_event(struct sock *sk, u32 flags);
u32 fine_rto_min_tso_segs(struct sock *sk);

/* For cwnd_event's two ECN events, the only hooks that run as data arrives. */
void fine_rto_data_received(struct sock *sk);

/* Waits for fine_rto's own set-up, which may outlast its module_init(). */
int fine_rto_wait_ready(void);

/* Whether a loss on this socket is repaired by the fine timer. */
bool fine_rto_active(const struct sock *sk);

#endif
