// SPDX-License-Identifier: GPL-2.0-only
/*
 * A system call that owns a socket for long, as one does that takes a page
 * fault or is preempted while it copies.
 *
 * Writing "FD MICROSECONDS" to the parameter "own" locks that socket of the
 * writer's, and sleeps.
 */
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/module.h>
#include <net/sock.h>

static int owner_own(const char *request, const struct kernel_param *kp)
{
	struct socket *sock;
	unsigned int us;
	int fd, err;

	if (sscanf(request, "%d %u", &fd, &us) != 2 || us > USEC_PER_SEC)
		return -EINVAL;
	sock = sockfd_lookup(fd, &err);
	if (!sock)
		return err;
	lock_sock(sock->sk);
	usleep_range(us, us + 1);
	release_sock(sock->sk);
	sockfd_put(sock);
	return 0;
}

module_param_call(own, owner_own, NULL, NULL, 0200);

MODULE_DESCRIPTION("Keeps a socket locked, for the tests of dctcp-ext");
MODULE_LICENSE("GPL");
