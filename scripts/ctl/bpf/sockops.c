// SPDX-License-Identifier: GPL-2.0-only
/*
 * Attach sockops.bpf.c to a cgroup, for dctcpctl.
 *
 * A cgroup holds one program for each network namespace that asked, and these
 * commands act on the caller's. The cgroup keeps it alive: nothing is pinned.
 * A program is never edited, but replaced whole.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sockops.h"

#define USAGE \
	"usage: sockops attach CGROUP netns|all ALGORITHM {+|-}PREFIX...\n" \
	"       sockops detach|show CGROUP\n" \
	"       sockops probe CGROUP netns|all\n" \
	"       sockops list CGROUP\n" \
	"       sockops switch COUNT NAMESPACE... <SOCKETS"

#define PROGRAM_NETNS		"dctcp_ext_netns"
#define PROGRAM_ALL		"dctcp_ext_all"
#define MOST_PROGRAMS		64	/* the kernel's limit for one hook */
#define NR_MAPS			3
#define LOOPBACK_IFINDEX	1
#define OPEN_FOLDERS		16

#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE		71
#endif

static const unsigned char object[] = {
#include "sockops.bpf.inc"
};

static const __u32 zero;

struct program {
	int fd;
	int prefixes;
	bool alive;
	struct sockops_settings settings;
};

static __u64 this_netns(void)
{
	struct stat st;

	if (stat("/proc/self/ns/net", &st))
		err(1, "/proc/self/ns/net");
	return st.st_ino;
}

static __u64 netns_cookie(void)
{
	int sock = socket(AF_UNIX, SOCK_DGRAM, 0);
	socklen_t len = sizeof(__u64);
	__u64 cookie;

	if (getsockopt(sock, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &len))
		err(1, "cannot tell network namespaces apart");
	close(sock);
	return cookie;
}

static void read_map(__u32 id, struct program *prog)
{
	int fd = bpf_map_get_fd_by_id(id);
	struct bpf_map_info info = {};
	__u32 len = sizeof(info);
	__u32 ifindex;

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &len))
		err(1, "cannot read BPF map %u", id);
	if (info.type == BPF_MAP_TYPE_LPM_TRIE)
		prog->prefixes = fd;
	else if (info.type == BPF_MAP_TYPE_DEVMAP)
		prog->alive = !bpf_map_lookup_elem(fd, &zero, &ifindex);
	else if (info.value_size != sizeof(prog->settings) ||
		 bpf_map_lookup_elem(fd, &zero, &prog->settings))
		errx(1, "BPF map %u is of another version of dctcp-ext", id);
}

/* Returns false for someone else's program, or one that has just gone. */
static bool read_program(__u32 id, struct program *prog)
{
	__u32 maps[NR_MAPS];
	struct bpf_prog_info info = {
		.nr_map_ids = NR_MAPS,
		.map_ids = (unsigned long)maps,
	};
	__u32 len = sizeof(info);

	*prog = (struct program) { .fd = bpf_prog_get_fd_by_id(id) };
	if (prog->fd < 0 && errno == ENOENT)
		return false;
	if (prog->fd < 0 || bpf_obj_get_info_by_fd(prog->fd, &info, &len))
		err(1, "cannot read BPF program %u", id);
	if (info.nr_map_ids != NR_MAPS || (strcmp(info.name, PROGRAM_NETNS) &&
					   strcmp(info.name, PROGRAM_ALL))) {
		close(prog->fd);
		return false;
	}
	for (int i = 0; i < NR_MAPS; i++)
		read_map(maps[i], prog);
	return true;
}

/* Collect this namespace's programs, and with @sweep detach dead ones'. */
static int find(int cgroup, struct program *found, bool sweep)
{
	__u32 ids[MOST_PROGRAMS], count = MOST_PROGRAMS, flags;
	struct program prog;
	int n = 0;

	if (bpf_prog_query(cgroup, BPF_CGROUP_SOCK_OPS, 0, &flags, ids,
			   &count)) {
		/* The cgroup has just been removed. */
		if (errno == ENOENT)
			return 0;
		err(1, "cannot list the cgroup's BPF programs");
	}
	for (__u32 i = 0; i < count; i++) {
		if (!read_program(ids[i], &prog))
			continue;
		if (prog.alive && prog.settings.owner == this_netns())
			found[n++] = prog;
		else if (!prog.alive && sweep)
			bpf_prog_detach2(prog.fd, cgroup, BPF_CGROUP_SOCK_OPS);
	}
	return n;
}

static void add_prefix(int map, const char *word)
{
	struct sockops_prefix key = { .version = strchr(word, ':') ? 6 : 4 };
	char sign, text[INET6_ADDRSTRLEN];
	__u8 wanted = *word == '+';

	if (sscanf(word, "%c%45[^/]/%3u", &sign, text, &key.bits) != 3 ||
	    !strchr("+-", sign) || key.bits > (key.version == 6 ? 128 : 32) ||
	    !inet_pton(key.version == 6 ? AF_INET6 : AF_INET, text, key.addr))
		errx(2, "'%s' is not +PREFIX or -PREFIX", word);
	key.bits += SOCKOPS_VERSION_BITS;
	if (bpf_map_update_elem(map, &key, &wanted, BPF_ANY))
		err(1, "cannot add %s", word);
}

static void fill(struct bpf_object *obj, const char *name, const void *value)
{
	int map = bpf_object__find_map_fd_by_name(obj, name);

	if (bpf_map_update_elem(map, &zero, value, BPF_ANY))
		err(1, "cannot write to the BPF map '%s'", name);
}

static int load(const char *scope, const char *algorithm, char **words, int n)
{
	struct sockops_settings set = {
		.needs_ecn = !strcmp(algorithm, "dctcp_ext"),
		.everywhere = !strcmp(scope, "all"),
		.owner = this_netns(),
	};
	const char *name = set.everywhere ? PROGRAM_ALL : PROGRAM_NETNS;
	struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };
	struct bpf_program *prog, *used;
	__u32 loopback = LOOPBACK_IFINDEX;
	struct bpf_object *obj;
	struct bpf_map *map;

	if (!set.everywhere && strcmp(scope, "netns"))
		errx(2, USAGE);
	if (!set.everywhere)
		set.netns_cookie = netns_cookie();
	snprintf(set.algorithm, sizeof(set.algorithm), "%s", algorithm);
	/* Before Linux 5.11, maps count as locked memory. */
	setrlimit(RLIMIT_MEMLOCK, &unlimited);

	obj = bpf_object__open_mem(object, sizeof(object), NULL);
	if (libbpf_get_error(obj))
		errx(1, "libbpf cannot read the program");
	used = bpf_object__find_program_by_name(obj, name);
	bpf_object__for_each_program(prog, obj)
		bpf_program__set_autoload(prog, prog == used);
	map = bpf_object__find_map_by_name(obj, "prefixes");
	bpf_map__set_max_entries(map, n + 1);
	if (bpf_object__load(obj))
		errx(1, "the kernel refuses the BPF program");

	for (int i = 0; i < n; i++)
		add_prefix(bpf_map__fd(map), words[i]);
	fill(obj, "alive", &loopback);
	fill(obj, "settings", &set);
	return bpf_program__fd(used);
}

static void attach(int cgroup, int fd)
{
	if (!bpf_prog_attach(fd, cgroup, BPF_CGROUP_SOCK_OPS,
			     BPF_F_ALLOW_MULTI))
		return;
	if (errno == EPERM)
		errx(1, "another sock_ops program has the cgroup to itself");
	if (errno == E2BIG)
		errx(1, "the cgroup has no room for another sock_ops program");
	err(1, "cannot add the BPF program to the cgroup");
}

static void detach(int cgroup, int fd)
{
	if (bpf_prog_detach2(fd, cgroup, BPF_CGROUP_SOCK_OPS))
		err(1, "cannot take the BPF program off the cgroup");
}

/* The two counters, and then the words that would attach it again. */
static void show(const struct program *prog)
{
	const struct sockops_settings *set = &prog->settings;
	struct sockops_prefix key, *last = NULL;
	char text[INET6_ADDRSTRLEN];
	__u8 wanted;

	printf("%llu %llu %s %s", set->chosen, set->refused,
	       set->everywhere ? "all" : "netns", set->algorithm);
	while (!bpf_map_get_next_key(prog->prefixes, last, &key) &&
	       !bpf_map_lookup_elem(prog->prefixes, &key, &wanted)) {
		inet_ntop(key.version == 6 ? AF_INET6 : AF_INET, key.addr, text,
			  sizeof(text));
		printf(" %c%s/%u", wanted ? '+' : '-', text,
		       key.bits - SOCKOPS_VERSION_BITS);
		last = &key;
	}
	putchar('\n');
}

/* For nftw(): print the cgroup's folder if it has this namespace's program. */
static int list(const char *path, const struct stat *st, int kind,
		struct FTW *where)
{
	int cgroup = kind == FTW_D ? open(path, O_RDONLY | O_DIRECTORY) : -1;
	struct program found[MOST_PROGRAMS];

	(void)st;
	(void)where;
	if (cgroup < 0)
		return 0;
	if (find(cgroup, found, false))
		puts(path);
	close(cgroup);
	return 0;
}

int main(int argc, char **argv)
{
	struct program old[MOST_PROGRAMS];
	int cgroup, fd, n;

	if (argc < 3)
		errx(2, USAGE);
	if (!strcmp(argv[1], "switch")) {
		switch_sockets(strtoul(argv[2], NULL, 10), argv + 3);
		return 0;
	}
	if (!strcmp(argv[1], "list") && argc == 3) {
		if (nftw(argv[2], list, OPEN_FOLDERS, FTW_PHYS))
			err(1, "%s", argv[2]);
		return 0;
	}
	cgroup = open(argv[2], O_RDONLY | O_DIRECTORY);
	if (cgroup < 0)
		err(1, "%s", argv[2]);
	n = find(cgroup, old, strcmp(argv[1], "show"));

	if (!strcmp(argv[1], "show") && argc == 3) {
		if (n)
			show(&old[n - 1]);
	} else if (!strcmp(argv[1], "probe") && argc == 4) {
		fd = load(argv[3], "", NULL, 0);
		attach(cgroup, fd);
		detach(cgroup, fd);
	} else if (!strcmp(argv[1], "attach") && argc > 5) {
		/* The new one first, so that no connection falls between. */
		attach(cgroup, load(argv[3], argv[4], argv + 5, argc - 5));
		while (n--)
			detach(cgroup, old[n].fd);
	} else if (!strcmp(argv[1], "detach") && argc == 3) {
		while (n--)
			detach(cgroup, old[n].fd);
	} else {
		errx(2, USAGE);
	}
	return 0;
}
