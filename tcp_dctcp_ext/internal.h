/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef DCTCP_EXT_INTERNAL_H
#define DCTCP_EXT_INTERNAL_H

#include "dctcp_math.h"
#include "fine_rto.h"
#include "tcp_private.h"

/* How the window departs from RFC 8257. */
enum dctcp_mode {
	DCTCP_STEADY,		/* it does not */
	DCTCP_SMALL,		/* marks may cut it to one packet */
	DCTCP_PAUSING,		/* it is one packet, with a pause after each */
	DCTCP_RAMP,		/* it doubles, into an idle path */
};

enum dctcp_ext_counter {
	DCTCP_EXT_FLOWS,
	DCTCP_EXT_FALLBACKS,
	DCTCP_EXT_BYTES_ACKED,
	DCTCP_EXT_BYTES_MARKED,
	DCTCP_EXT_ECN_CUTS,
	DCTCP_EXT_LOSS_CUTS,
	DCTCP_EXT_UNMARKED_LOSSES,
	DCTCP_EXT_SUBPACKET_ENTRIES,
	DCTCP_EXT_QUEUELESS_MARKS,
	DCTCP_EXT_SMALL_ENTRIES,
	DCTCP_EXT_RAMP_ENTRIES,
	DCTCP_EXT_WIDE_AREA_ENTRIES,
};

struct dctcp_ext_settings {
	u32 max_rtt_us;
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
	u32 rcv_nxt;		/* tp->rcv_nxt after the last data segment */
	u32 rtt_us;		/* the latest RTT */
	u32 least_rtt_us;	/* the least of this window, or all ones */
	u32 most_rtt_us;	/* its longest */
	u32 path_rtt_us;	/* the least exact one ever */
	struct tcp_plb_state plb;
	u8 ece:1,		/* the last ACK echoed a mark */
	   ever_marked:1,	/* some ACK did */
	   idle:1,		/* between messages */
	   congested:1,		/* this window met a mark or a loss */
	   owns_pacing:1,	/* we switched it on */
	   ce:1;		/* the last data segment was marked */
	u16 delivered_ce;	/* low bits of tp's, at the last ACK */

	/* window.c */
	u32 floor;		/* the least window, in DCTCP_PACKETs */
	u32 full_us;		/* the RTT when the port overflows */
	u64 message_at_us;	/* when the message began, or if idle, ended */
	u8 mode;		/* enum dctcp_mode */
	u8 total_retrans;	/* low bits of tp's, at the last ACK */
	u8 dsack_dups;		/* likewise */
	u8 timeouts;		/* low bits of the fine timer's count, then */

	/* pacing.c */
	u8 uneven;		/* a bit for each of the last eight windows */
	u16 batch_us;		/* the RTT with batched ACKs, or 0 */
	u8 shallow;		/* windows for which bursts are spread out */
	u16 burst_segs;		/* what we set sk_gso_max_segs to, or 0 */
	u16 device_segs;	/* what it was before */
};

/* The RTT with no queue. The kernel's figure follows a path that grows, but it
 * also takes samples from timestamps, which may be a millisecond short.
 */
static inline u32 dctcp_path_us(const struct sock *sk)
{
	const struct dctcp_ext *ca = inet_csk_ca(sk);

	return max(ca->path_rtt_us, tcp_min_rtt(tcp_sk(sk)));
}

/* dctcp.c */
bool dctcp_ext_start(struct sock *sk);

/* netns.c */
extern struct pernet_operations dctcp_ext_net_ops;
struct dctcp_ext_settings dctcp_ext_settings(const struct sock *sk);
void dctcp_ext_count(const struct sock *sk, enum dctcp_ext_counter counter,
		     u32 amount);

/* pacing.c */
#define DCTCP_SHALLOW_WINDOWS	255

bool dctcp_long_path(const struct sock *sk);
void dctcp_pacing_window_ended(struct sock *sk);
void dctcp_pacing_sending(struct sock *sk);
void dctcp_pacing_pause(struct sock *sk, u32 pause_us);
void dctcp_pacing_data_received(struct sock *sk);
void dctcp_pacing_stop(struct sock *sk);

/* wide.c */
bool dctcp_wide_path(const struct sock *sk);
void dctcp_wide_start(struct sock *sk);
void dctcp_wide_setup(const struct tcp_congestion_ops *fallback);

/* window.c */
u32 dctcp_least_window(const struct sock *sk);
void dctcp_window_congested(struct sock *sk);
void dctcp_window_ended(struct sock *sk);
void dctcp_window_acked(struct sock *sk);
void dctcp_window_grow(struct sock *sk, u32 ack, u32 acked);
void dctcp_window_sending(struct sock *sk);

#endif
