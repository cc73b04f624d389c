// SPDX-License-Identifier: GPL-2.0-only
/* "sockops switch": run switch.bpf.c once over each of some namespaces. */
#define _GNU_SOURCE
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "sockops.h"

static const unsigned char object[] = {
#include "switch.bpf.inc"
};

/* Standard input has @count lines of a cookie and an algorithm. */
static void read_wanted(int map, unsigned int count)
{
	while (count--) {
		char name[SOCKOPS_NAME_SIZE] = "";
		unsigned long long cookie;

		if (scanf("%llu %15s", &cookie, name) != 2)
			errx(2, "expected a cookie and an algorithm");
		if (bpf_map_update_elem(map, &cookie, name, BPF_ANY))
			err(1, "cannot add a socket to the BPF map");
	}
}

/* Returns false if the namespace has lost its process or its mount. */
static bool enter(const char *path)
{
	int fd = open(path, O_RDONLY);
	bool entered = fd >= 0 && !setns(fd, CLONE_NEWNET);

	if (!entered && errno != ENOENT && errno != ESRCH && errno != EINVAL)
		err(1, "%s", path);
	if (fd >= 0)
		close(fd);
	return entered;
}

/* An iterator visits the namespace that it is made in, as it is read. */
static void visit(const struct bpf_link *link, const char *path, int home)
{
	char none;
	int fd;

	if (!enter(path))
		return;
	fd = bpf_iter_create(bpf_link__fd(link));
	if (fd < 0)
		err(1, "cannot make a socket iterator");
	/* A later path may be that of this process's own namespace. */
	if (setns(home, CLONE_NEWNET))
		err(1, "cannot return from %s", path);
	while (read(fd, &none, sizeof(none)) < 0)
		if (errno != EAGAIN)
			err(1, "cannot reach the sockets of %s", path);
	close(fd);
}

void switch_sockets(unsigned int count, char **namespaces)
{
	int home = open("/proc/self/ns/net", O_RDONLY);
	struct bpf_program *prog;
	struct bpf_object *obj;
	struct bpf_link *link;
	struct bpf_map *map;

	if (home < 0)
		err(1, "/proc/self/ns/net");
	obj = bpf_object__open_mem(object, sizeof(object), NULL);
	if (libbpf_get_error(obj))
		errx(1, "libbpf cannot read the program");
	map = bpf_object__find_map_by_name(obj, "wanted");
	bpf_map__set_max_entries(map, count + 1);
	if (bpf_object__load(obj))
		errx(1, "that takes Linux 5.15 or later, BTF, and root");
	read_wanted(bpf_map__fd(map), count);

	prog = bpf_object__find_program_by_name(obj, "dctcp_ext_open");
	link = bpf_program__attach_iter(prog, NULL);
	if (libbpf_get_error(link))
		errx(1, "the kernel refuses the socket iterator");
	while (*namespaces)
		visit(link, *namespaces++, home);
}
