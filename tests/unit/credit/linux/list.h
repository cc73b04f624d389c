/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef STAND_IN_LIST_H
#define STAND_IN_LIST_H

#include <assert.h>
#include <linux/types.h>

struct list_head {
	struct list_head *next, *prev;
};

#define list_first_entry(ring, type, field) \
	((type *)((char *)(ring)->next - offsetof(type, field)))

static inline void list_tie(struct list_head *left, struct list_head *right)
{
	left->next = right;
	right->prev = left;
}

static inline void INIT_LIST_HEAD(struct list_head *ring)
{
	list_tie(ring, ring);
}

static inline bool list_empty(const struct list_head *ring)
{
	return ring->next == ring;
}

/* Stricter than the kernel: the node must be on no list. */
static inline void list_add_tail(struct list_head *node, struct list_head *ring)
{
	assert(list_empty(node));
	list_tie(ring->prev, node);
	list_tie(node, ring);
}

static inline void list_del_init(struct list_head *node)
{
	list_tie(node->prev, node->next);
	INIT_LIST_HEAD(node);
}

#endif
