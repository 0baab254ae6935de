// SPDX-License-Identifier: GPL-2.0

#include <net/arp.h>
#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/neighbour.h>
#include <net/route.h>

/* Both lookups fill in a source that is zero, and give an error if there is no route. */

struct dst_entry *rust_rdma_helper_route4(struct net *net, int oif, u8 protocol, __be32 *from,
					  __be32 to)
{
	struct flowi4 flow = {
		.flowi4_oif = oif, .flowi4_proto = protocol, .saddr = *from, .daddr = to,
	};
	struct rtable *route = ip_route_output_key(net, &flow);

	*from = flow.saddr;
	return IS_ERR(route) ? ERR_CAST(route) : &route->dst;
}

struct dst_entry *rust_rdma_helper_route6(struct net *net, int oif, u8 protocol, u8 *from,
					  const u8 *to)
{
#if IS_ENABLED(CONFIG_IPV6)
	struct flowi6 flow = { .flowi6_oif = oif, .flowi6_proto = protocol };
	struct dst_entry *dst;

	memcpy(&flow.saddr, from, sizeof(flow.saddr));
	memcpy(&flow.daddr, to, sizeof(flow.daddr));
	dst = ip6_dst_lookup_flow(net, NULL, &flow, NULL);
	memcpy(from, &flow.saddr, sizeof(flow.saddr));
	return dst;
#else
	return ERR_PTR(-EAFNOSUPPORT);
#endif
}

struct dst_facts {
	struct net_device *dev;
	int hop_limit;
	bool is_local;
	bool has_gateway;
};

void rust_rdma_helper_dst_facts_rcu(struct dst_entry *dst, struct dst_facts *facts)
{
	facts->dev = dst_dev_rcu(dst);
	if (dst->ops->family == AF_INET) {
		facts->hop_limit = ip4_dst_hoplimit(dst);
		facts->is_local = dst_rtable(dst)->rt_type == RTN_LOCAL;
		facts->has_gateway = dst_rtable(dst)->rt_uses_gateway;
#if IS_ENABLED(CONFIG_IPV6)
	} else {
		facts->hop_limit = ip6_dst_hoplimit(dst);
		facts->is_local = dst_rt6_info(dst)->rt6i_flags & RTF_LOCAL;
		facts->has_gateway = dst_rt6_info(dst)->rt6i_flags & RTF_GATEWAY;
#endif
	}
}

/* The generation of an IPv4 route through dev, and its next hop; or false for any other route. */
bool rust_rdma_helper_dst_plain_ipv4(const struct dst_entry *dst, const struct net_device *dev,
				     int *generation, __be32 *next)
{
	const struct rtable *route = dst_rtable(dst);

	guard(rcu)();
	if (dst->ops->family != AF_INET || dst_xfrm(dst) || dst_dev_rcu(dst) != dev ||
	    route->rt_gw_family == AF_INET6)
		return false;
	*generation = route->rt_genid;
	*next = rt_nexthop(route, *next);
	return true;
}

/* Whether a route of that generation would still hold, and lead to a known neighbour. */
bool rust_rdma_helper_ipv4_hop_holds_rcu(struct net_device *dev, int generation, __be32 next)
{
	const struct neighbour *neigh;

	if (rt_genid_ipv4(dev_net_rcu(dev)) != generation || !netif_running(dev) ||
	    !netif_carrier_ok(dev))
		return false;
	neigh = __ipv4_neigh_lookup_noref(dev, (__force u32)next);
	return neigh && READ_ONCE(neigh->nud_state) & (NUD_CONNECTED | NUD_DELAY | NUD_PROBE);
}

bool rust_rdma_helper_dst_is_local(const struct dst_entry *dst)
{
	guard(rcu)();
	return dst_dev_rcu(dst)->flags & IFF_LOOPBACK;
}

bool rust_rdma_helper_dst_has_carrier(const struct dst_entry *dst)
{
	guard(rcu)();
	return netif_carrier_ok(dst_dev_rcu(dst));
}

struct neighbour *rust_rdma_helper_dst_neigh_lookup(const struct dst_entry *dst, const void *to)
{
	return dst_neigh_lookup(dst, to);
}

/* Counts as a use, so an entry that is missing or old gets probed. */
bool rust_rdma_helper_neigh_use(struct neighbour *neigh)
{
	neigh_event_send(neigh, NULL);
	return READ_ONCE(neigh->nud_state) & NUD_VALID;
}

bool rust_rdma_helper_neigh_copy_valid_addr(struct neighbour *neigh, u8 *addr)
{
	bool valid;

	read_lock_bh(&neigh->lock);
	valid = neigh->nud_state & NUD_VALID;
	if (valid)
		memcpy(addr, neigh->ha, ETH_ALEN);
	read_unlock_bh(&neigh->lock);
	return valid;
}

static struct neigh_table *rust_rdma_neigh_table(bool ipv6)
{
#if IS_ENABLED(CONFIG_IPV6)
	if (ipv6)
		return &nd_tbl;
#endif
	return &arp_tbl;
}

bool rust_rdma_helper_neigh_table_is_crowded(bool ipv6)
{
	struct neigh_table *table = rust_rdma_neigh_table(ipv6);

	return atomic_read(&table->gc_entries) >= READ_ONCE(table->gc_thresh3) / 4 * 3;
}

/* Whether the next hop is the destination itself, and not known to be there. Makes no entry. */
bool rust_rdma_helper_dst_needs_own_neigh(struct dst_entry *dst, const void *to)
{
	struct neighbour *neigh;
	struct dst_facts facts;
	bool is_there;

	guard(rcu)();
	rust_rdma_helper_dst_facts_rcu(dst, &facts);
	if (facts.is_local || facts.has_gateway)
		return false;
	neigh = neigh_lookup(rust_rdma_neigh_table(dst->ops->family == AF_INET6), to, facts.dev);
	if (!neigh)
		return true;
	is_there = READ_ONCE(neigh->nud_state) & NUD_CONNECTED;
	neigh_release(neigh);
	return !is_there;
}

bool rust_rdma_helper_neigh_is_for(const struct neighbour *neigh, const void *address, size_t len)
{
	return neigh->tbl->key_len == len && !memcmp(neigh->primary_key, address, len);
}

void rust_rdma_helper_neigh_release(struct neighbour *neigh)
{
	neigh_release(neigh);
}

/* On PREEMPT_RT an irq-safe lock leaves interrupts on, and shows only as an RCU reader. */
bool rust_rdma_helper_may_hold_irq_safe_lock(void)
{
	return irqs_disabled() || (IS_ENABLED(CONFIG_PREEMPT_RT) && rcu_preempt_depth());
}

bool rust_rdma_helper_neigh_is_unanswered(const struct neighbour *neigh)
{
	return READ_ONCE(neigh->nud_state) & (NUD_INCOMPLETE | NUD_FAILED);
}
