// SPDX-License-Identifier: GPL-2.0

#include <net/ip6_route.h>
#include <net/ipv6.h>
#include <net/neighbour.h>
#include <net/route.h>

/* Both lookups ask what rxe asks for each datagram, and give NULL if there is no route. */

struct dst_entry *rust_rdma_helper_udp4_route(struct net *net, int oif, __be32 from, __be32 to)
{
	struct flowi4 flow = {
		.flowi4_oif = oif, .flowi4_proto = IPPROTO_UDP, .saddr = from, .daddr = to,
	};
	struct rtable *route = ip_route_output_key(net, &flow);

	return IS_ERR(route) ? NULL : &route->dst;
}

struct dst_entry *rust_rdma_helper_udp6_route(struct net *net, int oif, const u8 *from,
					      const u8 *to)
{
#if IS_ENABLED(CONFIG_IPV6)
	struct flowi6 flow = { .flowi6_oif = oif, .flowi6_proto = IPPROTO_UDP };
	struct dst_entry *dst;

	memcpy(&flow.saddr, from, sizeof(flow.saddr));
	memcpy(&flow.daddr, to, sizeof(flow.daddr));
	dst = ip6_dst_lookup_flow(net, NULL, &flow, NULL);
	return IS_ERR(dst) ? NULL : dst;
#else
	return NULL;
#endif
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

bool rust_rdma_helper_neigh_is_for(const struct neighbour *neigh, const void *address, size_t len)
{
	return neigh->tbl->key_len == len && !memcmp(neigh->primary_key, address, len);
}

void rust_rdma_helper_neigh_release(struct neighbour *neigh)
{
	neigh_release(neigh);
}

bool rust_rdma_helper_irqs_disabled(void)
{
	return irqs_disabled();
}
