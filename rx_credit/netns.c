// SPDX-License-Identifier: GPL-2.0-only
/* A namespace's sysctls and counters, and switching it on and off. */
#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "internal.h"

static unsigned int rxc_net_id __read_mostly;

struct rxc_net *rxc_net(const struct net *net)
{
	return net_generic(net, rxc_net_id);
}

static int rxc_switch_on(struct rxc_net *rn)
{
	int err;

	WRITE_ONCE(rn->hooked_us, U64_MAX);
	err = rxc_devices_watch(rn);
	if (err)
		return err;
	err = rxc_hook_add(rn->net);
	if (err) {
		rxc_devices_unwatch(rn);
		return err;
	}
	/* No SYN that is stamped from here on can miss the hook. */
	synchronize_net();
	WRITE_ONCE(rn->hooked_us, tcp_clock_us());
	return 0;
}

static void rxc_switch_off(struct rxc_net *rn)
{
	rxc_hook_remove(rn->net);
	synchronize_net();
	rxc_sockets_detach(rn);
	rxc_devices_unwatch(rn);
}

static int rxc_proc_enabled(compat_ctl_table *table, int write, void *buffer,
			    size_t *len, loff_t *pos)
{
	struct rxc_net *rn = container_of(table->data, struct rxc_net, enabled);
	struct ctl_table copy = *table;
	unsigned int enabled;
	int err;

	mutex_lock(&rn->mutex);
	enabled = rn->enabled;
	copy.data = &enabled;
	err = proc_douintvec_minmax(&copy, write, buffer, len, pos);
	if (!err && enabled != rn->enabled) {
		if (enabled)
			err = rxc_switch_on(rn);
		else
			rxc_switch_off(rn);
		if (!err)
			rn->enabled = enabled;
	}
	mutex_unlock(&rn->mutex);
	return err;
}

static int rxc_proc_rate(compat_ctl_table *table, int write, void *buffer,
			 size_t *len, loff_t *pos)
{
	struct rxc_net *rn = container_of(table->data, struct rxc_net,
					  rate_mbit);
	int err;

	mutex_lock(&rn->mutex);
	err = proc_douintvec_minmax(table, write, buffer, len, pos);
	if (!err && write && rn->enabled)
		rxc_devices_update(rn, true);
	mutex_unlock(&rn->mutex);
	return err;
}

static const unsigned int rxc_max_rate_mbit = RXC_MAX_RATE_MBIT;

static const struct ctl_table rxc_sysctls[] = {
	{
		PERNET_SYSCTL(struct rxc_net, enabled),
		.proc_handler = rxc_proc_enabled,
		.extra2 = SYSCTL_ONE,
	},
	{
		PERNET_SYSCTL(struct rxc_net, rate_mbit),
		.proc_handler = rxc_proc_rate,
		.extra2 = (void *)&rxc_max_rate_mbit,
	},
};

static const char * const rxc_counter_names[] = {
	[RXC_INCASTS] = "incasts",
	[RXC_GRANTS] = "grants",
	[RXC_EXPIRED_GRANTS] = "expired_grants",
	[RXC_REPEATED_UPDATES] = "repeated_updates",
	[RXC_HELD_REQUESTS] = "held_requests",
	[RXC_PACED_REQUESTS] = "paced_requests",
	[RXC_HOLD_TIMEOUTS] = "hold_timeouts",
	[RXC_LOSSES] = "losses",
	[RXC_RATE_RAISES] = "rate_raises",
	[RXC_RATE_CUTS] = "rate_cuts",
	[RXC_DEVICES] = "devices",
	[RXC_UNRATED_DEVICES] = "unrated_devices",
	[RXC_SOCKETS] = "sockets",
	[RXC_GOVERNED] = "governed",
	[RXC_LOCKED_SEGMENTS] = "locked_segments",
	[RXC_DEFERRED_UPDATES] = "deferred_updates",
	[RXC_COARSE_WINDOWS] = "coarse_windows",
	[RXC_SIGNED_SEGMENTS] = "signed_segments",
	[RXC_ALLOC_FAILURES] = "alloc_failures",
};

static const struct pernet_template rxc_template = {
	.name = "rx_credit",
	.sysctl_path = "net/rx_credit",
	.sysctls = rxc_sysctls,
	.nr_sysctls = ARRAY_SIZE(rxc_sysctls),
	.counter_names = rxc_counter_names,
	.nr_counters = ARRAY_SIZE(rxc_counter_names),
};

static int __net_init rxc_net_init(struct net *net)
{
	struct rxc_net *rn = rxc_net(net);

	rn->net = net;
	mutex_init(&rn->mutex);
	spin_lock_init(&rn->lock);
	return pernet_files_add(&rn->files, net, &rxc_template, rn);
}

static void __net_exit rxc_net_exit(struct net *net)
{
	struct rxc_net *rn = rxc_net(net);

	/* Nobody can switch it on again, and the counters are still there. */
	pernet_files_hide(&rn->files, net);
	if (rn->enabled)
		rxc_switch_off(rn);
	pernet_files_free(&rn->files);
}

struct pernet_operations rxc_net_ops = {
	.init = rxc_net_init,
	.exit = rxc_net_exit,
	.id = &rxc_net_id,
	.size = sizeof(struct rxc_net),
};
