// SPDX-License-Identifier: GPL-2.0-only
/* The lists of code points and of sizes, as an administrator writes them. */
#include "internal.h"

#define TXP_MAX_DSCP		63

/* By the number of classes. The first limit protects short messages. Further
 * ones go to medium messages first, which gain most from them. Long messages
 * stay in one class, as an order among them lengthens the tail of the longest.
 */
static const u32 txp_default_limits[TXP_MAX_CLASSES + 1][TXP_MAX_CLASSES] = {
	[2] = { 10000 },
	[3] = { 10000, 100000 },
	[4] = { 10000, 30000, 100000 },
	[5] = { 10000, 30000, 100000, 200000 },
	[6] = { 1448, 10000, 30000, 100000, 200000 },
	[7] = { 1448, 10000, 20000, 50000, 100000, 200000 },
	[8] = { 1448, 4344, 10000, 20000, 50000, 100000, 200000 },
};

static const char *txp_parse_numbers(char *text, u32 *numbers,
				     unsigned int *count)
{
	const char *word;

	*count = 0;
	while ((word = strsep(&text, " ,\t\r\n"))) {
		if (!*word)
			continue;
		if (*count == TXP_MAX_CLASSES)
			return "there are at most 8 classes";
		if (kstrtou32(word, 10, &numbers[(*count)++]))
			return "expected decimal numbers below 2^32";
	}
	return NULL;
}

static void txp_reset_limits(struct txp_classes *classes)
{
	memcpy(classes->limits, txp_default_limits[classes->count],
	       sizeof(classes->limits));
}

/* The limits stay, unless the number of classes changes. */
const char *txp_parse_dscp(struct txp_classes *classes, char *text)
{
	unsigned int i, old_count = classes->count;
	const char *problem;
	u64 seen = 0;

	problem = txp_parse_numbers(text, classes->dscp, &classes->count);
	if (problem)
		return problem;
	if (classes->count == 1)
		return "expected 2 to 8 code points, or none";
	for (i = 0; i < classes->count; i++) {
		if (classes->dscp[i] > TXP_MAX_DSCP)
			return "a code point is from 0 to 63";
		if (seen & BIT_ULL(classes->dscp[i]))
			return "a code point is listed twice";
		seen |= BIT_ULL(classes->dscp[i]);
	}
	if (classes->count != old_count)
		txp_reset_limits(classes);
	return NULL;
}

/* An empty list brings back the defaults. */
const char *txp_parse_limits(struct txp_classes *classes, char *text)
{
	unsigned int i, count;
	const char *problem;

	problem = txp_parse_numbers(text, classes->limits, &count);
	if (problem)
		return problem;
	if (!count)
		txp_reset_limits(classes);
	else if (!classes->count)
		return "set dscp first, in this namespace";
	else if (count + 1 != classes->count)
		return "expected one size fewer than dscp has code points";
	for (i = 0; i < count; i++)
		if (classes->limits[i] <= (i ? classes->limits[i - 1] : 0))
			return "the sizes must rise, from 1 byte or more";
	return NULL;
}
