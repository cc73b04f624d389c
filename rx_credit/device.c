// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which link a device leads to, and how fast that is.
 *
 * Data is taken to come in by the device that its ACKs leave by. VLANs,
 * macvlans and ipvlans share the link of the device below them, across
 * namespaces too. A veth does not tell where its peer leads, so it has its own.
 * The RTNL protects the table; the hook reads it under RCU.
 */
#include <linux/ethtool.h>
#include <linux/hashtable.h>

#include "internal.h"

struct rxc_device {
	struct hlist_node node;
	const struct net_device *dev;
	const struct net_device *lowest;	/* only ever compared */
	struct rxc_link *link;			/* NULL without memory */
	bool rated;				/* the rate is not our guess */
	struct rcu_head rcu;
};

static DEFINE_READ_MOSTLY_HASHTABLE(rxc_devices, 8);

static struct rxc_device *rxc_device_find(const struct net_device *dev)
{
	struct rxc_device *entry;

	hash_for_each_possible_rcu(rxc_devices, entry, node, (unsigned long)dev,
				   lockdep_rtnl_is_held())
		if (entry->dev == dev)
			return entry;
	return NULL;
}

/* The result may be on its way out, and have no reference left. */
struct rxc_link *rxc_device_link(const struct net_device *dev)
{
	const struct rxc_device *entry = rxc_device_find(dev);

	return entry ? entry->link : NULL;
}

static struct net_device *rxc_device_lowest(struct net_device *dev)
{
	for (;;) {
		struct list_head *iter = dev->adj_list.lower.next;
		struct net_device *lower = netdev_lower_get_next(dev, &iter);

		/* A bond or a bridge is as fast as it says. */
		if (!lower || netdev_lower_get_next(dev, &iter))
			return dev;
		dev = lower;
	}
}

/* Returns 0 if the device does not know, as a virtio one does not. */
static unsigned int rxc_device_speed(struct net_device *dev)
{
	struct ethtool_link_ksettings settings;

	if (__ethtool_get_link_ksettings(dev, &settings) ||
	    settings.base.speed == (u32)SPEED_UNKNOWN)
		return 0;
	return min(settings.base.speed, RXC_MAX_RATE_MBIT);
}

static struct rxc_link *rxc_device_get_link(const struct net_device *lowest,
					    unsigned int rate_mbit)
{
	const struct rxc_device *entry;
	unsigned int bucket;

	hash_for_each(rxc_devices, bucket, entry, node) {
		if (entry->link && entry->lowest == lowest) {
			refcount_inc(&entry->link->refs);
			WRITE_ONCE(entry->link->rate_mbit, rate_mbit);
			return entry->link;
		}
	}
	return rxc_link_create(rate_mbit);
}

static void rxc_device_count(const struct rxc_device *entry, s64 amount)
{
	pernet_count(&rxc_net(dev_net(entry->dev))->files,
		     entry->rated ? RXC_DEVICES : RXC_UNRATED_DEVICES, amount);
}

/* Flows that the link still governs are served until they send elsewhere. */
static void rxc_device_remove(struct rxc_device *entry)
{
	if (!entry)
		return;
	hash_del_rcu(&entry->node);
	rxc_device_count(entry, -1);
	if (entry->link)
		rxc_link_put(entry->link);
	kfree_rcu(entry, rcu);
}

static void rxc_device_add(struct rxc_net *rn, struct net_device *dev)
{
	struct rxc_device *entry = kzalloc(sizeof(*entry), GFP_KERNEL);
	struct net_device *lowest = rxc_device_lowest(dev);
	unsigned int rate_mbit;

	if (!entry) {
		pernet_count(&rn->files, RXC_ALLOC_FAILURES, 1);
		return;
	}
	rate_mbit = READ_ONCE(rn->rate_mbit) ?: rxc_device_speed(lowest);
	entry->dev = dev;
	entry->lowest = lowest;
	entry->rated = rate_mbit;
	entry->link = rxc_device_get_link(lowest, rate_mbit);
	pernet_count(&rn->files, RXC_ALLOC_FAILURES, !entry->link);
	hash_add_rcu(rxc_devices, &entry->node, (unsigned long)dev);
	rxc_device_count(entry, 1);
}

/* A new entry goes in before the old one goes out, and so inherits its link. */
static void rxc_devices_scan(struct rxc_net *rn)
{
	struct net_device *dev;

	for_each_netdev(rn->net, dev) {
		struct rxc_device *old = rxc_device_find(dev);

		if (rn->watching && netif_running(dev) &&
		    !(dev->flags & IFF_LOOPBACK))
			rxc_device_add(rn, dev);
		rxc_device_remove(old);
	}
}

void rxc_devices_update(struct rxc_net *rn, bool watching)
{
	rtnl_lock();
	rn->watching = watching;
	rxc_devices_scan(rn);
	rtnl_unlock();
}

static void rxc_devices_rescan(struct work_struct *work)
{
	rtnl_lock();
	rxc_devices_scan(container_of(work, struct rxc_net, rescan));
	rtnl_unlock();
}

/* Asking for the speed may need a lock that the event is sent under. */
static int rxc_device_event(struct notifier_block *block, unsigned long event,
			    void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);
	struct rxc_net *rn = container_of(block, struct rxc_net, notifier);

	switch (event) {
	case NETDEV_UNREGISTER:
		rxc_device_remove(rxc_device_find(dev));
		break;
	case NETDEV_UP:
	case NETDEV_DOWN:
	case NETDEV_CHANGE:
	case NETDEV_CHANGEUPPER:
		if (rn->watching)
			queue_work(system_long_wq, &rn->rescan);
		break;
	}
	return NOTIFY_DONE;
}

int rxc_devices_watch(struct rxc_net *rn)
{
	int err;

	INIT_WORK(&rn->rescan, rxc_devices_rescan);
	rn->notifier.notifier_call = rxc_device_event;
	err = register_netdevice_notifier_net(rn->net, &rn->notifier);
	if (!err)
		rxc_devices_update(rn, true);
	return err;
}

void rxc_devices_unwatch(struct rxc_net *rn)
{
	rxc_devices_update(rn, false);
	unregister_netdevice_notifier_net(rn->net, &rn->notifier);
	cancel_work_sync(&rn->rescan);
}
