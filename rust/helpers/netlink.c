// SPDX-License-Identifier: GPL-2.0

#include <net/net_namespace.h>
#include <rdma/rdma_netlink.h>

const struct nlmsghdr *rust_rdma_helper_netlink_callback_message(const struct netlink_callback *cb)
{
	return cb->nlh;
}

u32 rust_rdma_helper_netlink_callback_sender(const struct netlink_callback *cb)
{
	return NETLINK_CB(cb->skb).portid;
}

struct sk_buff *rust_rdma_helper_netlink_skb_from(const void *data, unsigned int length)
{
	struct sk_buff *skb = alloc_skb(length, GFP_KERNEL);

	if (skb)
		skb_put_data(skb, data, length);
	return skb;
}

struct net *rust_rdma_helper_netlink_init_net(void)
{
	return &init_net;
}
