// SPDX-License-Identifier: GPL-2.0-only
/*
 * The payload: a pseudo-random cycle that both ends know. Each transfer starts
 * at its own offset, so a byte that is damaged, lost, repeated or delivered to
 * the wrong connection fails the comparison.
 */

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "dctraffic.h"

/* Two periods, so that a whole one is contiguous from any offset. */
static unsigned char pattern[2 * PATTERN_PERIOD];

void pattern_init(void)
{
	u64 state = PROTOCOL_MAGIC;

	for (size_t i = 0; i < PATTERN_PERIOD; i++)
		pattern[i] = random_next(&state);
	memcpy(pattern + PATTERN_PERIOD, pattern, PATTERN_PERIOD);
}

static void stream_advance(struct stream *s, size_t len)
{
	s->offset += len;
	s->left -= len;
}

/*
 * Send the @head_left bytes at @head and then the stream, as far as the socket
 * takes them. Return 0 when all is sent, EAGAIN when the caller should wait for
 * room, or another error number.
 */
int stream_send(int fd, struct stream *s, const void *head, size_t *head_left)
{
	struct iovec iov[] = {
		{ (void *)head, *head_left },
		{ pattern + s->offset % PATTERN_PERIOD,
		  min_u64(s->left, PATTERN_PERIOD) },
	};
	struct msghdr msg = { .msg_iov = iov, .msg_iovlen = ARRAY_SIZE(iov) };
	int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
	ssize_t sent;
	size_t len;

	/* Our chunks must not show on the wire as short segments. */
	if (s->left > PATTERN_PERIOD)
		flags |= MSG_MORE;
	sent = sendmsg(fd, &msg, flags);
	if (sent < 0)
		return errno;

	len = min_u64(sent, *head_left);
	*head_left -= len;
	stream_advance(s, sent - len);
	return *head_left || s->left ? EAGAIN : 0;
}

/*
 * Check at most PATTERN_PERIOD received bytes. On failure the stream is left
 * at the first wrong one.
 */
bool stream_check(struct stream *s, const unsigned char *data, size_t len)
{
	const unsigned char *expected = pattern + s->offset % PATTERN_PERIOD;
	size_t good = min_u64(len, s->left);

	if (memcmp(data, expected, good))
		for (good = 0; data[good] == expected[good]; good++)
			;
	stream_advance(s, good);
	return good == len;
}
