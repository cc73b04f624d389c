// SPDX-License-Identifier: GPL-2.0-only
/* Give open sockets the algorithms that a map names. Needs Linux 5.15. */
#include <linux/bpf.h>
#include <linux/in.h>
#include <linux/tcp.h>
#include <bpf/bpf_helpers.h>

#include "sockops.h"

/* How the kernel's struct bpf_iter__tcp begins. */
struct visit {
	__u64 meta;
	__u64 sk;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, __u64);	/* a socket's cookie */
	__type(value, char[SOCKOPS_NAME_SIZE]);
} wanted SEC(".maps");

SEC("iter/tcp")
int dctcp_ext_open(struct visit *visit)
{
	void *sk = (void *)visit->sk;
	__u64 cookie;
	char *name;

	/* Requests and sockets in TIME-WAIT are visited too. */
	sk = sk ? bpf_skc_to_tcp_sock(sk) : NULL;
	if (!sk)
		return 0;
	cookie = bpf_get_socket_cookie(sk);
	name = bpf_map_lookup_elem(&wanted, &cookie);
	if (name)
		bpf_setsockopt(sk, IPPROTO_TCP, TCP_CONGESTION, name,
			       SOCKOPS_NAME_SIZE);
	return 0;
}

char LICENSE[] SEC("license") = "GPL";
