/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef DCTCP_EXT_INTERNAL_H
#define DCTCP_EXT_INTERNAL_H

#include "compat.h"
#include "dctcp_math.h"
#include "fine_rto.h"

enum dctcp_ext_counter {
	DCTCP_EXT_FLOWS,
	DCTCP_EXT_FALLBACKS,
	DCTCP_EXT_BYTES_ACKED,
	DCTCP_EXT_BYTES_MARKED,
	DCTCP_EXT_ECN_CUTS,
	DCTCP_EXT_LOSS_CUTS,
	DCTCP_EXT_UNMARKED_LOSSES,
	DCTCP_EXT_SUBPACKET_ENTRIES,
};

struct dctcp_ext_settings {
	u16 shift_g;
	u16 alpha_init;
	bool subpacket;
};

/* Lives in icsk_ca_priv, where a route's congctl can leave any bytes at all:
 * no value in here may be able to do more harm than a wrong window.
 */
struct dctcp_ext {
	u32 started;		/* DCTCP_EXT_STARTED once the rest is set */
	u32 alpha;		/* marked share of bytes, of DCTCP_ALPHA_ONE */
	u32 window_end;		/* an ACK beyond this updates alpha */
	u32 bytes_acked;	/* in this window */
	u32 bytes_marked;	/* those whose ACK echoed a mark */
	u32 snd_una;		/* tp->snd_una at the last ACK */
	u32 delivered_ce;	/* tp->delivered_ce at the last ACK */
	u32 rcv_nxt;		/* tp->rcv_nxt after the last data segment */
	u8 ce;			/* that segment was marked */
	u8 ece;			/* the last ACK echoed a mark */
	u8 ever_marked;		/* some ACK did */

	/* subpacket.c */
	u32 gap_us;		/* pause after each ACK, or 0 */
	u32 busy_since_us;	/* when @busy was last set */
	u8 busy;		/* much was left to send at the last ACK */
	u8 crowded;		/* windows for which marks may cut to one */
	u8 unmarked;		/* the last ACK that steered the gap was */
	u8 timed_out;		/* there was a timeout since the last ACK */

	/* straggler.c */
	u32 marked_rtt_us;	/* RTT at a crowd's last mark, or 0 */
	u32 reno_cwnd;		/* what cwnd would be without haste, or 0 */
	u8 window_marked;	/* the last whole window had marks */

	/* pacing.c */
	u16 burst_segs;		/* what we set sk_gso_max_segs to, or 0 */
	u16 device_segs;	/* what it was before */
	u8 shallow;		/* windows for which bursts are spread out */
	u8 owns_pacing;		/* we turned the socket's pacing on */
};

/* netns.c */
extern struct pernet_operations dctcp_ext_net_ops;
struct dctcp_ext_settings dctcp_ext_settings(const struct sock *sk);
void dctcp_ext_count(const struct sock *sk, enum dctcp_ext_counter counter,
		     u32 amount);

/* pacing.c */
#define DCTCP_SHALLOW_WINDOWS	255

void dctcp_pacing_sending(struct sock *sk);
void dctcp_pacing_pause(struct sock *sk, u32 pause_us);
void dctcp_pacing_data_received(struct sock *sk);
void dctcp_pacing_stop(struct sock *sk);

/* straggler.c */
void dctcp_straggler_acked(struct sock *sk);
void dctcp_straggler_end_window(struct sock *sk);
bool dctcp_straggler_grow(struct sock *sk, u32 acked);

/* subpacket.c */
bool dctcp_subpacket_long(const struct sock *sk);
bool dctcp_subpacket_crowded(const struct sock *sk);
void dctcp_subpacket_timed_out(struct sock *sk);
void dctcp_subpacket_acked(struct sock *sk);
void dctcp_subpacket_sending(struct sock *sk);

#endif
