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

static int rust_rdma_decline_dump(struct netlink_callback *cb)
{
	return -ECANCELED;
}

/* Starts nothing, but gives -EBUSY if a dump for that RDMA socket is under way. */
int rust_rdma_helper_netlink_try_dump(u32 port)
{
	struct netlink_dump_control control = { .start = rust_rdma_decline_dump };
	struct socket *socket;
	struct sk_buff *skb;
	int ret = sock_create_kern(&init_net, AF_NETLINK, SOCK_RAW, NETLINK_RDMA, &socket);

	if (ret)
		return ret;
	ret = -ENOMEM;
	skb = alloc_skb(0, GFP_KERNEL);
	if (skb) {
		NETLINK_CB(skb).portid = port;
		NETLINK_CB(skb).sk = socket->sk;
		ret = __netlink_dump_start(socket->sk, skb, NULL, &control);
		consume_skb(skb);
	}
	sock_release(socket);
	return ret;
}
