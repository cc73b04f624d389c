// SPDX-License-Identifier: GPL-2.0-only
/* Namespaces, sockets and the event queue, for both client and server. */

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "dctraffic.h"

/* The kernel's default for fs.nr_open, above which no limit can be set. */
#define FILES_MAX	1048576

static struct epoll_event events[256];
static int nr_events, next;
static int epoll_fd;

void net_init(void)
{
	struct rlimit files = { FILES_MAX, FILES_MAX };

	/* Only root can raise the hard limit. */
	if (setrlimit(RLIMIT_NOFILE, &files) &&
	    !getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	epoll_fd = epoll_create1(0);
	if (epoll_fd < 0)
		error(1, errno, "epoll_create1");
}

/* Make later sockets in a namespace of "ip netns", or with "" in our own. */
void netns_enter(const char *name)
{
	static const char *current = "";
	static int home = -1;
	char path[PATH_MAX];
	int fd;

	if (!strcmp(name, current))
		return;
	if (home < 0)
		home = open("/proc/self/ns/net", O_RDONLY);

	snprintf(path, sizeof(path), "/run/netns/%s", name);
	fd = *name ? open(path, O_RDONLY) : dup(home);
	if (fd < 0 || setns(fd, CLONE_NEWNET))
		error(1, errno, "cannot enter network namespace '%s'", name);
	close(fd);
	current = name;
}

struct addrinfo *resolve(const char *host, int flags)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *list;
	char port[24];
	int err;

	hints.ai_flags = flags | AI_NUMERICSERV;
	snprintf(port, sizeof(port), "%llu", opt.port);
	err = getaddrinfo(host, port, &hints, &list);
	if (err)
		error(1, 0, "cannot look up '%s': %s", host, gai_strerror(err));
	return list;
}

void set_option(int fd, int level, int name, int value)
{
	if (setsockopt(fd, level, name, &value, sizeof(value)))
		error(1, errno, "cannot set socket option %d:%d", level, name);
}

static void set_congestion(int fd, const char *name)
{
	if (!setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, strlen(name)))
		return;
	error(1, errno, "cannot use congestion control '%s' (see net.ipv4.%s)",
	      name, errno == EPERM ? "tcp_allowed_congestion_control" :
				     "tcp_available_congestion_control");
}

/*
 * A thousand FINs at once would be an incast of their own, and a stopped flow
 * must not go on to drain its send buffer.
 */
void reset_on_close(int fd)
{
	struct linger reset = { .l_onoff = 1 };

	if (setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)))
		error(1, errno, "cannot set SO_LINGER");
}

/* Return -1 if the kernel lacks @family. */
int tcp_socket(int family, int flags)
{
	int fd = socket(family, SOCK_STREAM | flags, 0);

	if (fd < 0 && errno == EAFNOSUPPORT)
		return -1;
	if (fd < 0)
		error(1, errno, "cannot open a socket");
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	if (opt.congestion)
		set_congestion(fd, opt.congestion);
	return fd;
}

/* Connections to different servers may share the port. */
void bind_port(int fd, int family, u64 port)
{
	/* With a wildcard address, this is also a valid sockaddr_in. */
	struct sockaddr_in6 local = {
		.sin6_family = family,
		.sin6_port = htons(port),
	};

	if (port > UINT16_MAX)
		error(1, 0, "--source-port: too few ports from there on");
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (bind(fd, (struct sockaddr *)&local, sizeof(local)))
		error(1, errno, "cannot use source port %llu", port);
}

void watch(int op, int fd, u32 mask, void *data)
{
	struct epoll_event event = { .events = mask, .data.ptr = data };

	if (epoll_ctl(epoll_fd, op, fd, &event))
		error(1, errno, "epoll_ctl");
}

/* A timerfd, because the kernel adds slack to the timeout of epoll_wait(). Its
 * events have no data.
 */
int timer_open(void)
{
	int fd = timerfd_create(CLOCK_MONOTONIC, 0);

	if (fd < 0)
		error(1, errno, "timerfd_create");
	watch(EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLET, NULL);
	return fd;
}

/* @when is a time of clock_ns(), or NEVER. */
void timer_set(int fd, u64 when)
{
	struct itimerspec spec = {};

	if (when != NEVER) {
		spec.it_value.tv_sec = when / NSEC_PER_SEC;
		spec.it_value.tv_nsec = when % NSEC_PER_SEC;
	}
	if (timerfd_settime(fd, TFD_TIMER_ABSTIME, &spec, NULL))
		error(1, errno, "timerfd_settime");
}

bool events_pending(void)
{
	return next < nr_events;
}

/* Wait for an event. Return its mask, and the @data given to watch(). */
int next_event(void **data)
{
	while (!events_pending()) {
		next = 0;
		nr_events = epoll_wait(epoll_fd, events, ARRAY_SIZE(events),
				       -1);
		if (nr_events < 0 && errno != EINTR)
			error(1, errno, "epoll_wait");
	}
	*data = events[next].data.ptr;
	return events[next++].events;
}

static struct tcp_info read_info(int fd)
{
	struct tcp_info info = {};
	socklen_t len = sizeof(info);

	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &len))
		error(1, errno, "cannot read TCP_INFO");
	return info;
}

/* Add a connection's counters to a sum. Return whether it negotiated ECN. */
bool add_counters(int fd, u64 *counters)
{
	struct tcp_info info = read_info(fd);

	counters[CNT_SENT_BYTES] += info.tcpi_bytes_sent;
	counters[CNT_RETRANS_BYTES] += info.tcpi_bytes_retrans;
	counters[CNT_SEGMENTS] += info.tcpi_segs_out;
	return info.tcpi_options & TCPI_OPT_ECN;
}

/*
 * An upper bound on the bytes that have arrived but were not delivered: those
 * behind a hole, and duplicates. It is 0 if a device merges segments uncounted.
 */
u64 undelivered(int fd)
{
	struct tcp_info info = read_info(fd);
	u64 arrived = (u64)info.tcpi_data_segs_in * info.tcpi_advmss;

	return excess(arrived, info.tcpi_bytes_received);
}

void get_congestion(int fd, char *name)
{
	socklen_t len = CC_NAME_SIZE;

	if (getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &len))
		error(1, errno, "cannot read TCP_CONGESTION");
}
