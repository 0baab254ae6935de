// SPDX-License-Identifier: GPL-2.0
/* Every field that rdma_cm gives a consumer, as text. */

#include <rdma/iw_cm.h>

#include "rdma_probe.h"

static void put_gid(struct seq_buf *line, const char *key, const union ib_gid *gid)
{
	probe_put_hex(line, key, gid, gid ? sizeof(*gid) : 0);
}

static void put_address(struct seq_buf *line, const char *key, struct sockaddr_storage *address)
{
	probe_put_hex(line, key, address, rdma_addr_size_kss(address));
}

static void put_ah_attr(struct seq_buf *line, const struct rdma_ah_attr *ah)
{
	put_gid(line, "ah_sgid", ah->grh.sgid_attr ? &ah->grh.sgid_attr->gid : NULL);
	put_gid(line, "ah_dgid", &ah->grh.dgid);
	if (ah->type == RDMA_AH_ATTR_TYPE_IB)
		seq_buf_printf(line, " ah_dlid=%u ah_path_bits=%u", ah->ib.dlid, ah->ib.src_path_bits);
	else
		probe_put_hex(line, "ah_dmac", ah->roce.dmac, ETH_ALEN);
	PUT(line, ah, grh.flow_label);
	PUT(line, ah, grh.hop_limit);
	PUT(line, ah, grh.traffic_class);
	PUT(line, ah, ah_flags);
	seq_buf_printf(line, " ah_sl=%u ah_rate=%u ah_port=%u", ah->sl, ah->static_rate, ah->port_num);
}

static void put_dev_addr(struct seq_buf *line, const struct rdma_dev_addr *addr)
{
	probe_put_hex(line, "src_dev_addr", addr->src_dev_addr, MAX_ADDR_LEN);
	probe_put_hex(line, "dst_dev_addr", addr->dst_dev_addr, MAX_ADDR_LEN);
	probe_put_hex(line, "broadcast", addr->broadcast, MAX_ADDR_LEN);
	put_gid(line, "source", addr->sgid_attr ? &addr->sgid_attr->gid : NULL);
	PUT(line, addr, dev_type);
	PUT(line, addr, bound_dev_if);
	PUT(line, addr, transport);
	PUT(line, addr, network);
	PUT(line, addr, hoplimit);
	seq_buf_printf(line, " net=%u", addr->net->ns.inum);
}

void show_id(struct seq_buf *line, struct rdma_cm_id *cm)
{
	const char *device = cm->device ? dev_name(&cm->device->dev) : "";
	struct iw_cm_id *iw = cm->device ? rdma_iw_cm_id(cm) : NULL;
	struct rdma_route *route = &cm->route;
	union ib_gid sgid, dgid;

	probe_put_hex(line, "device", device, strlen(device));
	PUT(line, cm, port_num);
	PUT(line, cm, ps);
	PUT(line, cm, qp_type);
	seq_buf_printf(line, " has_qp=%d", !!cm->qp);
	put_address(line, "src", &route->addr.src_addr);
	put_address(line, "dst", &route->addr.dst_addr);
	put_dev_addr(line, &route->addr.dev_addr);
	rdma_read_gids(cm, &sgid, &dgid);
	put_gid(line, "read_sgid", &sgid);
	put_gid(line, "read_dgid", &dgid);
	PUT(line, route, num_pri_alt_paths);
	PUT(line, route, num_service_recs);
	if (route->path_rec)
		probe_put_path(line, route->path_rec);
	if (route->path_rec_inbound)
		seq_buf_printf(line, " inbound_dlid=%u", be16_to_cpu(route->path_rec_inbound->ib.dlid));
	if (route->path_rec_outbound)
		seq_buf_printf(line, " outbound_dlid=%u", be16_to_cpu(route->path_rec_outbound->ib.dlid));
	if (iw) {
		put_address(line, "iw_src", &iw->local_addr);
		put_address(line, "iw_dst", &iw->remote_addr);
		seq_buf_printf(line, " iw_tos=%d iw_afonly=%d", iw->tos_set ? iw->tos : -1, iw->afonly);
	}
}

static void put_data(struct seq_buf *line, const void *data, u8 len)
{
	probe_put_hex(line, "data", data, len);
	seq_buf_printf(line, " data_len=%u", len);
}

static void put_ud(struct seq_buf *line, struct rdma_cm_event *event)
{
	struct rdma_ud_param *ud = &event->param.ud;

	if (event->event == RDMA_CM_EVENT_MULTICAST_JOIN || event->event == RDMA_CM_EVENT_MULTICAST_ERROR)
		seq_buf_printf(line, " context=%lu", (unsigned long)ud->private_data);
	else
		put_data(line, ud->private_data, ud->private_data_len);
	PUT(line, ud, qp_num);
	PUT(line, ud, qkey);
	put_ah_attr(line, &ud->ah_attr);
}

static void put_conn(struct seq_buf *line, struct rdma_conn_param *conn)
{
	put_data(line, conn->private_data, conn->private_data_len);
	PUT(line, conn, responder_resources);
	PUT(line, conn, initiator_depth);
	PUT(line, conn, flow_control);
	PUT(line, conn, retry_count);
	PUT(line, conn, rnr_retry_count);
	PUT(line, conn, srq);
	PUT(line, conn, qp_num);
}

void show_event(struct seq_buf *line, struct rdma_cm_id *cm, struct rdma_cm_event *event)
{
	if (cm->qp_type == IB_QPT_UD)
		put_ud(line, event);
	else
		put_conn(line, &event->param.conn);
	PUT(line, &event->ece, vendor_id);
	PUT(line, &event->ece, attr_mod);
	if (event->event == RDMA_CM_EVENT_REJECTED) {
		u8 len;
		const void *data = rdma_consumer_reject_data(cm, event, &len);

		seq_buf_printf(line, " reject_data=%d reject_len=%u",
			       data ? data == event->param.conn.private_data : -1, len);
	}
}

void show_qp_attr(struct seq_buf *line, const struct ib_qp_attr *attr, int mask)
{
#define PUT_IF(bit, field) ((void)(mask & (bit) && PUT(line, attr, field)))
	PUT_IF(IB_QP_STATE, qp_state);
	PUT_IF(IB_QP_ACCESS_FLAGS, qp_access_flags);
	PUT_IF(IB_QP_PKEY_INDEX, pkey_index);
	PUT_IF(IB_QP_PORT, port_num);
	PUT_IF(IB_QP_QKEY, qkey);
	PUT_IF(IB_QP_PATH_MTU, path_mtu);
	PUT_IF(IB_QP_DEST_QPN, dest_qp_num);
	PUT_IF(IB_QP_RQ_PSN, rq_psn);
	PUT_IF(IB_QP_SQ_PSN, sq_psn);
	PUT_IF(IB_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	PUT_IF(IB_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	PUT_IF(IB_QP_MIN_RNR_TIMER, min_rnr_timer);
	PUT_IF(IB_QP_TIMEOUT, timeout);
	PUT_IF(IB_QP_RETRY_CNT, retry_cnt);
	PUT_IF(IB_QP_RNR_RETRY, rnr_retry);
	if (mask & IB_QP_AV)
		put_ah_attr(line, &attr->ah_attr);
}
