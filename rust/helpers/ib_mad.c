// SPDX-License-Identifier: GPL-2.0
/* The queues of a QP of the MAD layer, whose structures are private to ib_core. */

#include "mad_priv.h"

u32 rust_rdma_helper_ib_mad_recv_queue_size(const struct ib_qp *qp)
{
	const struct ib_mad_qp_info *info = qp->qp_context;

	return info->recv_queue.max_active;
}

/* Makes an empty send queue look full, so that further sends wait in the overflow list. */
bool rust_rdma_helper_ib_mad_hold_sends(struct ib_qp *qp)
{
	struct ib_mad_qp_info *info = qp->qp_context;
	struct ib_mad_queue *queue = &info->send_queue;

	guard(spinlock_irqsave)(&queue->lock);
	if (queue->count)
		return false;
	queue->count = queue->max_active;
	return true;
}

/* Posts as many of those as fit. Their completions post the rest. */
void rust_rdma_helper_ib_mad_resume_sends(struct ib_qp *qp)
{
	struct ib_mad_qp_info *info = qp->qp_context;
	struct ib_mad_queue *queue = &info->send_queue;
	struct ib_mad_send_wr_private *send, *next;
	LIST_HEAD(refused);

	scoped_guard(spinlock_irqsave, &queue->lock) {
		int room = queue->max_active;

		queue->count -= room;
		list_for_each_entry_safe(send, next, &info->overflow_list, mad_list.list) {
			if (!room--)
				break;
			list_move_tail(&send->mad_list.list,
				       ib_post_send(qp, &send->send_wr.wr, NULL) ?
				       &refused : &queue->list);
		}
	}
	list_for_each_entry_safe(send, next, &refused, mad_list.list) {
		struct ib_wc wc = { .wr_cqe = &send->mad_list.cqe, .status = IB_WC_WR_FLUSH_ERR };

		wc.wr_cqe->done(qp->send_cq, &wc);
	}
}

int rust_rdma_helper_ib_mad_repost_receives(struct ib_qp *qp)
{
	struct ib_mad_qp_info *info = qp->qp_context;
	struct ib_mad_list_head *entry;

	guard(spinlock_irqsave)(&info->recv_queue.lock);
	list_for_each_entry(entry, &info->recv_queue.list, list) {
		struct ib_mad_private *mad = container_of(entry, struct ib_mad_private,
							  header.mad_list);
		struct ib_sge sge = {
			.addr = mad->header.mapping,
			.length = sizeof(mad->grh) + mad->mad_size,
			.lkey = qp->pd->local_dma_lkey,
		};
		struct ib_recv_wr wr = { .wr_cqe = &entry->cqe, .sg_list = &sge, .num_sge = 1 };
		int ret = ib_post_recv(qp, &wr, NULL);

		if (ret)
			return ret;
	}
	return 0;
}
