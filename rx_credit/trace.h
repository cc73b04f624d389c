/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rx_credit

#if !defined(RX_CREDIT_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RX_CREDIT_TRACE_H

#include <linux/tracepoint.h>

#include "internal.h"

TRACE_DEFINE_ENUM(RXC_IDLE);
TRACE_DEFINE_ENUM(RXC_HELD);
TRACE_DEFINE_ENUM(RXC_WAITING);
TRACE_DEFINE_ENUM(RXC_GRANTED);

TRACE_EVENT(rx_credit_flow,
	    TP_PROTO(const struct rxc_conn *conn),
	    TP_ARGS(conn),
	    TP_STRUCT__entry(__field(const void *, skaddr)
			     __field(u16, sport)
			     __field(u16, dport)
			     __field(u8, state)
			     __field(u32, received)
			     __field(u32, room)
			     __field(u32, credit)),
	    TP_fast_assign(__entry->skaddr = conn->sk;
			   __entry->sport = conn->sk->sk_num;
			   __entry->dport = ntohs(conn->sk->sk_dport);
			   __entry->state = conn->flow.state;
			   __entry->received = rxc_received(&conn->flow);
			   __entry->room = rxc_room(&conn->flow);
			   __entry->credit = conn->flow.credit;),
	    TP_printk("skaddr=%p sport=%u dport=%u state=%s received=%u room=%u credit=%u",
		      __entry->skaddr, __entry->sport, __entry->dport,
		      __print_symbolic(__entry->state,
				       { RXC_IDLE, "idle" },
				       { RXC_HELD, "held" },
				       { RXC_WAITING, "waiting" },
				       { RXC_GRANTED, "granted" }),
		      __entry->received, __entry->room, __entry->credit));

TRACE_EVENT(rx_credit_link,
	    TP_PROTO(const struct rxc_sched *s),
	    TP_ARGS(s),
	    TP_STRUCT__entry(__field(const void *, link)
			     __field(u32, rate_mbit)
			     __field(u32, pace_mbit)
			     __field(u32, delay_us)
			     __field(u32, waiting)),
	    TP_fast_assign(__entry->link = s;
			   __entry->rate_mbit = s->est.rate_mbit;
			   __entry->pace_mbit = s->est.pace_mbit;
			   __entry->delay_us = s->est.delay_us;
			   __entry->waiting = s->waiting;),
	    TP_printk("link=%p rate_mbit=%u pace_mbit=%u delay_us=%u waiting=%u",
		      __entry->link, __entry->rate_mbit, __entry->pace_mbit,
		      __entry->delay_us, __entry->waiting));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
