// SPDX-License-Identifier: GPL-2.0

#include <linux/if_vlan.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>
#include <net/ip.h>
#include <net/ip6_route.h>
#include <net/ip_fib.h>
#include <net/neighbour.h>
#include <net/netevent.h>
#include <net/route.h>

void rust_rdma_helper_get_net(struct net *net)
{
	get_net(net);
}

void rust_rdma_helper_put_net(struct net *net)
{
	put_net(net);
}

struct net *rust_rdma_helper_maybe_get_net(struct net *net)
{
	return maybe_get_net(net);
}

struct net *rust_rdma_helper_current_net(void)
{
	return current->nsproxy ? current->nsproxy->net_ns : NULL;
}

struct net *rust_rdma_helper_initial_net(void)
{
	return &init_net;
}

unsigned int rust_rdma_helper_net_inode(const struct net *net)
{
	return net->ns.inum;
}

u64 rust_rdma_helper_net_cookie(const struct net *net)
{
	return net->net_cookie;
}

struct net *rust_rdma_helper_get_net_by_cookie(u64 cookie)
{
	struct net *net;

	guard(rcu)();
	for_each_net_rcu(net)
		if (net->net_cookie == cookie)
			return maybe_get_net(net);
	return NULL;
}

/* Takes a reference to the first device whose index is not below the given one. */
struct net_device *rust_rdma_helper_dev_get_from_index(struct net *net, unsigned long index)
{
	struct net_device *dev;

	guard(rcu)();
	dev = xa_find(&net->dev_by_index, &index, ULONG_MAX, XA_PRESENT);
	dev_hold(dev);
	return dev;
}

void rust_rdma_helper_inet_get_local_port_range(const struct net *net, int *low, int *high)
{
	inet_get_local_port_range(net, low, high);
}

bool rust_rdma_helper_net_bindv6only(const struct net *net)
{
#if IS_ENABLED(CONFIG_IPV6)
	return READ_ONCE(net->ipv6.sysctl.bindv6only);
#else
	return false;
#endif
}

bool rust_rdma_helper_net_nonlocal_bind(const struct net *net, bool ipv6)
{
#if IS_ENABLED(CONFIG_IPV6)
	if (ipv6)
		return READ_ONCE(net->ipv6.sysctl.ip_nonlocal_bind);
#endif
	return !ipv6 && READ_ONCE(net->ipv4.sysctl_ip_nonlocal_bind);
}

void rust_rdma_helper_dev_hold(struct net_device *dev)
{
	dev_hold(dev);
}

void rust_rdma_helper_dev_put(struct net_device *dev)
{
	dev_put(dev);
}

struct net *rust_rdma_helper_dev_net(const struct net_device *dev)
{
	return dev_net(dev);
}

int rust_rdma_helper_netdev_ifindex(const struct net_device *dev)
{
	return READ_ONCE(dev->ifindex);
}

void rust_rdma_helper_netdev_copy_name(const struct net_device *dev, char *name, size_t size)
{
	strscpy_pad(name, dev->name, min_t(size_t, size, IFNAMSIZ));
}

unsigned int rust_rdma_helper_netdev_mtu(const struct net_device *dev)
{
	return READ_ONCE(dev->mtu);
}

bool rust_rdma_helper_netdev_is_up(const struct net_device *dev)
{
	return READ_ONCE(dev->flags) & IFF_UP;
}

bool rust_rdma_helper_netif_carrier_ok(const struct net_device *dev)
{
	return netif_carrier_ok(dev);
}

/* Whether it has an address in whose subnet the given one is, which may be zero for any. */
bool rust_rdma_helper_netdev_has_ipv4_subnet(const struct net_device *dev, __be32 addr)
{
	const struct in_ifaddr *own;
	struct in_device *in_dev;

	guard(rcu)();
	in_dev = __in_dev_get_rcu(dev);
	if (!in_dev)
		return false;
	in_dev_for_each_ifa_rcu(own, in_dev)
		if (!addr || inet_ifa_match(addr, own))
			return true;
	return false;
}

bool rust_rdma_helper_netdev_is_ether(const struct net_device *dev)
{
	return READ_ONCE(dev->type) == ARPHRD_ETHER && dev->addr_len == ETH_ALEN;
}

u8 rust_rdma_helper_netdev_copy_addr(const struct net_device *dev, u8 *addr)
{
	memcpy(addr, dev->dev_addr, MAX_ADDR_LEN);
	return dev->addr_len;
}

bool rust_rdma_helper_netif_is_bond_master(const struct net_device *dev)
{
	return netif_is_bond_master(dev);
}

struct net_device *rust_rdma_helper_netdev_notifier_info_to_dev(void *info)
{
	return netdev_notifier_info_to_dev(info);
}

struct net_device *rust_rdma_helper_netdev_first_lower_rcu(struct net_device *dev)
{
	struct list_head *iter = &dev->adj_list.lower;

	return netdev_next_lower_dev_rcu(dev, &iter);
}

bool rust_rdma_helper_netdev_has_tcs(struct net_device *dev)
{
	return netdev_get_num_tc(dev);
}

u8 rust_rdma_helper_netdev_get_prio_tc_map(const struct net_device *dev, u32 prio)
{
	return netdev_get_prio_tc_map(dev, prio);
}

u8 rust_rdma_helper_rt_tos2priority(u8 tos)
{
	return rt_tos2priority(tos);
}

struct net_device *rust_rdma_helper_vlan_real_dev(const struct net_device *dev)
{
	return is_vlan_dev(dev) ? vlan_dev_real_dev(dev) : NULL;
}

u8 rust_rdma_helper_vlan_egress_pcp(struct net_device *dev, u32 prio)
{
	return (vlan_dev_get_egress_qos_mask(dev, prio) & VLAN_PRIO_MASK) >> VLAN_PRIO_SHIFT;
}

struct net_device *rust_rdma_helper_fib4_output_dev_rcu(struct net *net, int oif, __be32 from,
							__be32 to)
{
	struct flowi4 flow = { .flowi4_oif = oif, .saddr = from, .daddr = to };
	struct fib_result result;

	return fib_lookup(net, &flow, &result, 0) ? NULL : FIB_RES_DEV(result);
}

struct net_device *rust_rdma_helper_fib6_output_dev_rcu(struct net *net, int oif, const u8 *from,
							const u8 *to, bool strict)
{
	struct net_device *dev = NULL;
#if IS_ENABLED(CONFIG_IPV6)
	struct in6_addr saddr, daddr;
	struct rt6_info *route;

	memcpy(&saddr, from, sizeof(saddr));
	memcpy(&daddr, to, sizeof(daddr));
	route = rt6_lookup(net, &daddr, &saddr, oif, NULL, strict);
	if (route && route->rt6i_idev)
		dev = route->rt6i_idev->dev;
	ip6_rt_put(route);
#endif
	return dev;
}

struct in_device *rust_rdma_helper_in_dev_get_rtnl(struct net_device *dev)
{
	return __in_dev_get_rtnl(dev);
}

void rust_rdma_helper_ip_mc_dec_group(struct in_device *in_dev, __be32 group)
{
	ip_mc_dec_group(in_dev, group);
}

struct net_device *rust_rdma_helper_neigh_dev(const struct neighbour *neigh)
{
	return neigh->dev;
}

int rust_rdma_helper_neigh_family(const struct neighbour *neigh)
{
	return neigh->tbl->family;
}

bool rust_rdma_helper_neigh_has_addr(const struct neighbour *neigh)
{
	return READ_ONCE(neigh->nud_state) & NUD_VALID;
}

const u8 *rust_rdma_helper_neigh_key(const struct neighbour *neigh)
{
	return neigh->primary_key;
}

u8 rust_rdma_helper_neigh_copy_addr(const struct neighbour *neigh, u8 *addr)
{
	memcpy(addr, neigh->ha, MAX_ADDR_LEN);
	return neigh->dev->addr_len;
}
