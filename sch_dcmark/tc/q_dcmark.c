// SPDX-License-Identifier: GPL-2.0-only
/* The tc plugin for dcmark: its entry point and its command line.
 *
 * This checks that a value is well formed and fits its attribute. Ranges and
 * conflicts are for the kernel, which knows the options already in force.
 */
#include <ctype.h>
#include <linux/if_ether.h>
#include <string.h>

#include "q_dcmark.h"

/* Far less than tc's buffer; all the options together take under 100 bytes. */
#define REQUEST_MAX 1024

enum kind { SIZE, BYTES, RATE, TIME, ID, RATIO, ON, OFF };

static const char * const expected[] = {
	[SIZE]	= "a size in bytes or packets, such as 30kb or 20p",
	[BYTES]	= "a size in bytes, such as 4mb",
	[RATE]	= "a rate, such as 10gbit",
	[TIME]	= "a time, such as 100us",
	[ID]	= "a whole number",
	[RATIO]	= "a number, such as 2, 0.5 or 1/8",
};

static const struct option {
	const char *name;
	enum kind kind;
	int type;	/* a SIZE in packets takes the next one */
} options[] = {
	{ "limit",		SIZE,	TCA_DCMARK_LIMIT_BYTES },
	{ "threshold",		SIZE,	TCA_DCMARK_THRESHOLD_BYTES },
	{ "rate",		RATE,	TCA_DCMARK_RATE },
	{ "rtt",		TIME,	TCA_DCMARK_RTT },
	{ "nonect_limit",	SIZE,	TCA_DCMARK_NONECT_BYTES },
	{ "split_gso",		ON,	TCA_DCMARK_SPLIT_GSO },
	{ "no_split_gso",	OFF,	TCA_DCMARK_SPLIT_GSO },
	{ "pool",		ID,	TCA_DCMARK_POOL },
	{ "pool_size",		BYTES,	TCA_DCMARK_POOL_SIZE },
	{ "pool_alpha",		RATIO,	TCA_DCMARK_POOL_ALPHA },
};

static void usage(void)
{
	fputs("Usage: ... dcmark [ limit SIZE ] [ threshold SIZE ]\n"
	      "                  [ rate RATE ] [ rtt TIME ]\n"
	      "                  [ nonect_limit SIZE ] [ [no_]split_gso ]\n"
	      "                  [ pool ID [ pool_size BYTES ] [ pool_alpha A ] ]\n"
	      "SIZE is bytes (30kb) or packets (20p). See tc-dcmark(8).\n",
	      stderr);
}

static const struct option *find_option(const char *name)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(options); i++)
		if (!strcmp(name, options[i].name))
			return &options[i];
	return NULL;
}

static bool parse_value(enum kind kind, const char *text, double *value,
			bool *packets)
{
	switch (kind) {
	case SIZE:
		*packets = parse_quantity(text, units_packets, value);
		return *packets || parse_quantity(text, units_bytes, value);
	case BYTES:
		return parse_quantity(text, units_bytes, value);
	case RATE:
		return parse_quantity(text, units_rate, value);
	case TIME:
		return parse_quantity(text, units_time, value);
	case RATIO:
		if (!parse_ratio(text, value))
			return false;
		*value *= TC_DCMARK_ALPHA_ONE;
		return true;
	default:
		return parse_quantity(text, units_plain, value);
	}
}

static int refuse(const struct option *opt, const char *text, const char *why)
{
	fprintf(stderr, "dcmark: %s \"%s\" is %s\n", opt->name, text, why);
	return -1;
}

static int add_value(struct nlmsghdr *n, const struct option *opt,
		     const char *text)
{
	/* A double holds every whole number up to 2^53. */
	double value, max = opt->kind == RATE ? 1ULL << 53 : ~0U;
	bool packets = false;
	__u64 wide;
	__u32 word;

	if (!parse_value(opt->kind, text, &value, &packets)) {
		fprintf(stderr, "dcmark: %s \"%s\" is not %s\n", opt->name,
			text, expected[opt->kind]);
		return -1;
	}
	if (!(value <= max))
		return refuse(opt, text, "too large");
	wide = value + 0.5;
	if ((packets || opt->kind == ID) && wide != value)
		return refuse(opt, text, "not a whole number");
	/* To the kernel, 0 would mean "off". */
	if (value && !wide)
		return refuse(opt, text, "too small");
	/* pfifo and fq_codel read a bare number as packets. */
	if (opt->kind == SIZE && wide && wide < ETH_DATA_LEN &&
	    isdigit(text[strlen(text) - 1]))
		fprintf(stderr, "Warning: %s %s is in bytes; %sp is packets.\n",
			opt->name, text, text);

	if (opt->kind == RATE)
		return addattr_l(n, REQUEST_MAX, opt->type, &wide,
				 sizeof(wide));
	word = wide;
	return addattr_l(n, REQUEST_MAX, opt->type + packets, &word,
			 sizeof(word));
}

static int add_flag(struct nlmsghdr *n, const struct option *opt)
{
	__u8 on = opt->kind == ON;

	return addattr_l(n, REQUEST_MAX, opt->type, &on, sizeof(on));
}

static int dcmark_parse(const struct qdisc_util *qu, int argc, char **argv,
			struct nlmsghdr *n, const char *dev)
{
	bool seen[TCA_DCMARK_MAX + 1] = {};
	struct rtattr *nest;
	int i, err;

	nest = addattr_nest(n, REQUEST_MAX, TCA_OPTIONS | NLA_F_NESTED);
	for (i = 0; i < argc; i++) {
		const struct option *opt = find_option(argv[i]);

		if (!opt) {
			if (strcmp(argv[i], "help"))
				fprintf(stderr,
					"dcmark: unknown option \"%s\"\n",
					argv[i]);
			usage();
			return -1;
		}
		if (seen[opt->type]) {
			fprintf(stderr, "dcmark: %s is set twice\n", opt->name);
			return -1;
		}
		seen[opt->type] = true;

		if (opt->kind == ON || opt->kind == OFF) {
			err = add_flag(n, opt);
		} else if (++i < argc) {
			err = add_value(n, opt, argv[i]);
		} else {
			fprintf(stderr, "dcmark: %s needs %s\n", opt->name,
				expected[opt->kind]);
			err = -1;
		}
		if (err)
			return err;
	}
	addattr_nest_end(n, nest);
	return 0;
}

/* tc finds this by name, and links it into a list: it cannot be const. */
#pragma GCC visibility push(default)
struct qdisc_util dcmark_qdisc_util = {
	.id		= "dcmark",
	.parse_qopt	= dcmark_parse,
	.print_qopt	= dcmark_print_options,
	.print_xstats	= dcmark_print_stats,
};

#pragma GCC visibility pop
