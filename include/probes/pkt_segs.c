// SPDX-License-Identifier: GPL-2.0-only
#include <net/sch_generic.h>

size_t probe = offsetof(struct qdisc_skb_cb, pkt_segs);
