/* SPDX-License-Identifier: GPL-2.0-only */
/* Steps for scenarios that play the peers themselves, on a link of 1 Gbit/s. */
#ifndef CREDIT_SCRIPT_H
#define CREDIT_SCRIPT_H

#include "host.h"

#define RTT_US		50
#define REQUEST		40
/* What that link carries in a millisecond. */
#define BYTES_IN_MS	125000

void begin(void);
struct conn *new_conn(void);
struct conn *new_conns(unsigned int count, u32 answer, u32 think_us);
void wait_us(u64 us);
void arrive(struct conn *c, u32 bytes);
void arrive_after_gap(struct conn *c);
bool ask(struct conn *c);
void until_sent(struct conn *c);
void answer(struct conn *c, u32 bytes);
void exchange(struct conn *c, u32 bytes, u32 think_us);
unsigned int ask_all(struct conn *first, unsigned int count);
unsigned int count_held(const struct conn *first, unsigned int count);
void crowd_the_link(void);
void load_the_link(void);

#endif
