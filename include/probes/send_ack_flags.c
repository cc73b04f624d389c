// SPDX-License-Identifier: GPL-2.0-only
#include <net/tcp.h>

void (*probe)(struct sock *sk, u32 rcv_nxt, u16 flags) = __tcp_send_ack;
