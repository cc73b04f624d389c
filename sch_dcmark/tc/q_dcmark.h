/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef Q_DCMARK_H
#define Q_DCMARK_H

#include "tc_api.h"
#include "uapi/dcmark.h"

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))

/* A list of these ends with a NULL suffix. */
struct unit {
	const char *suffix;
	double scale;	/* in what the kernel takes */
	bool printed;	/* these come first, from large to small */
};

extern const struct unit units_bytes[], units_packets[], units_rate[];
extern const struct unit units_time[], units_plain[];

/* units.c */
bool parse_quantity(const char *text, const struct unit *units, double *value);
bool parse_ratio(const char *text, double *value);
void print_quantity(FILE *f, const struct unit *units, __u64 value);

/* print.c */
int dcmark_print_options(const struct qdisc_util *qu, FILE *f,
			 struct rtattr *opt);
int dcmark_print_stats(const struct qdisc_util *qu, FILE *f,
		       struct rtattr *xstats);

#endif /* Q_DCMARK_H */
