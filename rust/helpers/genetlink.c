// SPDX-License-Identifier: GPL-2.0

#include <net/genetlink.h>
#include <net/sock.h>

const struct genl_info *rust_rdma_helper_genl_info_dump(struct netlink_callback *cb)
{
	return genl_info_dump(cb);
}

const void *rust_rdma_helper_genl_info_attrs(const struct genl_info *info, int *length)
{
	*length = nlmsg_attrlen(info->nlhdr, GENL_HDRLEN);
	return nlmsg_attrdata(info->nlhdr, GENL_HDRLEN);
}

void rust_rdma_helper_genl_info_explain(const struct genl_info *info, const char *message)
{
	if (info->extack)
		info->extack->_msg = message;
}

struct sock *rust_rdma_helper_netlink_sender(struct sk_buff *request)
{
	return NETLINK_CB(request).sk;
}

struct sk_buff *rust_rdma_helper_netlink_callback_request(const struct netlink_callback *cb)
{
	return cb->skb;
}

/* They start as zero. */
unsigned long *rust_rdma_helper_netlink_callback_cursor(struct netlink_callback *cb)
{
	return (unsigned long *)cb->args;
}

const void *rust_rdma_helper_nla_find_data(const void *attrs, int length, int type, int *size)
{
	const struct nlattr *found = nla_find(attrs, length, type);

	*size = found ? nla_len(found) : 0;
	return found ? nla_data(found) : NULL;
}

struct sk_buff *rust_rdma_helper_genlmsg_new(size_t payload, gfp_t flags)
{
	return genlmsg_new(payload, flags);
}

void rust_rdma_helper_nlmsg_free(struct sk_buff *skb)
{
	nlmsg_free(skb);
}

void *rust_rdma_helper_genlmsg_iput(struct sk_buff *skb, const struct genl_info *info)
{
	return genlmsg_iput(skb, info);
}

void rust_rdma_helper_genlmsg_end(struct sk_buff *skb, void *header)
{
	genlmsg_end(skb, header);
}

void rust_rdma_helper_genlmsg_cancel(struct sk_buff *skb, void *header)
{
	genlmsg_cancel(skb, header);
}

struct nlattr *rust_rdma_helper_nla_nest_start(struct sk_buff *skb, int type)
{
	return nla_nest_start(skb, type);
}

void rust_rdma_helper_nla_nest_end(struct sk_buff *skb, struct nlattr *start)
{
	nla_nest_end(skb, start);
}

int rust_rdma_helper_genlmsg_reply(struct sk_buff *skb, const struct genl_info *info)
{
	return genlmsg_unicast(genl_info_net(info), skb, info->snd_portid);
}

/* In any namespace. */
bool rust_rdma_helper_genl_has_listeners(const struct genl_family *family)
{
	return genl_has_listeners(family, &init_net, 0) > 0;
}

void rust_rdma_helper_genlmsg_multicast_filtered(const struct genl_family *family, struct net *net,
						 struct sk_buff *skb, netlink_filter_fn filter,
						 void *data)
{
	genlmsg_multicast_netns_filtered(family, net, skb, 0, 0, GFP_NOWAIT, filter, data);
}

bool rust_rdma_helper_netlink_notify_is_generic(const void *notify)
{
	return ((const struct netlink_notify *)notify)->protocol == NETLINK_GENERIC;
}

void rust_rdma_helper_sock_hold(struct sock *sk)
{
	sock_hold(sk);
}

void rust_rdma_helper_sock_put(struct sock *sk)
{
	sock_put(sk);
}

bool rust_rdma_helper_sock_is_dead(const struct sock *sk)
{
	return sock_flag(sk, SOCK_DEAD);
}

uid_t rust_rdma_helper_sock_kuid(const struct sock *sk)
{
	return __kuid_val(sk_uid(sk));
}

u64 rust_rdma_helper_sock_net_cookie(const struct sock *sk)
{
	return sock_net(sk)->net_cookie;
}
