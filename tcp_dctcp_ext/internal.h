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
	u32 cut_carry;		/* fraction of a packet left from a cut */
	u32 rcv_nxt;		/* tp->rcv_nxt after the last data segment */
	u32 gap_us;		/* pause after each ACK at a window below one */
	u32 busy_since_us;
	u32 idle_seq;
	u8 streak;		/* unmarked ACKs in a row, while @gap_us is set */
	u8 crowded;
	u8 timed_out;
	u8 ever_lost;
	u8 owns_pacing;		/* we turned the socket's pacing on */
	u8 ece;			/* the last ACK echoed a mark */
	u8 ever_marked;		/* some ACK did */
	u8 ce;			/* the last data segment received was marked */
};

/* netns.c */
extern struct pernet_operations dctcp_ext_net_ops;
struct dctcp_ext_settings dctcp_ext_settings(const struct sock *sk);
void dctcp_ext_count(const struct sock *sk, enum dctcp_ext_counter counter,
		     u32 amount);

/* subpacket.c */
bool dctcp_subpacket_allowed(const struct sock *sk);
void dctcp_subpacket_acked(struct sock *sk);
void dctcp_subpacket_sending(struct sock *sk);
void dctcp_ext_pace(struct sock *sk);
void dctcp_subpacket_stop(struct sock *sk);

#endif
