// SPDX-License-Identifier: GPL-2.0
/*
 * Connects two RC QPs through /dev/infiniband/ucmN over RoCE, echoes one message
 * and disconnects.
 *
 *	cc -Iinclude/uapi -o ucm_echo samples/ucm_*.c -libverbs
 *	server$ ./ucm_echo rxe0
 *	client$ ./ucm_echo rxe0 10.0.0.1 10.0.0.2 hello
 *
 * On InfiniBand the client would get its path from the subnet administrator.
 */

#include <arpa/inet.h>
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <infiniband/verbs.h>
#include <rdma/ib_user_cm_ioctl.h>

#define SERVICE_ID	0x6563686f00000000ULL
#define MESSAGE_SIZE	256

static int ucm;
static __u32 first_psn;
static struct ibv_qp *qp;
static struct ibv_mr *mr;
static struct {
	char in[MESSAGE_SIZE], out[MESSAGE_SIZE];
} messages;

/* Every structure starts with its size. */
#define COMMAND(name, argument)						\
	do {								\
		typeof(argument) it = (argument);			\
									\
		it->size = sizeof(*it);					\
		if (ioctl(ucm, IB_UCM_IOCTL_##name, it))		\
			err(1, #name);					\
	} while (0)

static void open_ucm(const char *device)
{
	struct ib_ucm_ioctl_query query = {};
	glob_t found = {};
	char text[80];
	int index;

	glob("/sys/class/infiniband_cm/ucm*/ibdev", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && !ucm; i++) {
		FILE *ibdev = fopen(found.gl_pathv[i], "r");

		if (ibdev && fscanf(ibdev, "%79s", text) == 1 && !strcmp(text, device) &&
		    sscanf(found.gl_pathv[i], "/sys/class/infiniband_cm/ucm%d", &index) == 1) {
			snprintf(text, sizeof(text), "/dev/infiniband/ucm%d", index);
			ucm = open(text, O_RDWR | O_CLOEXEC);
			if (ucm < 0)
				err(1, "%s", text);
		}
		if (ibdev)
			fclose(ibdev);
	}
	globfree(&found);
	if (!ucm)
		errx(1, "%s has no ucm node; is ib_ucm loaded?", device);
	COMMAND(QUERY, &query);
	if (query.abi_version != IB_UCM_IOCTL_ABI_VERSION)
		errx(1, "unknown ABI version %u", query.abi_version);
}

static void create_qp(const char *device)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct ibv_device **all = ibv_get_device_list(NULL);
	struct ibv_context *verbs = NULL;
	struct ibv_pd *pd;

	for (int i = 0; all && all[i]; i++)
		if (!strcmp(ibv_get_device_name(all[i]), device))
			verbs = ibv_open_device(all[i]);
	pd = verbs ? ibv_alloc_pd(verbs) : NULL;
	if (!pd)
		errx(1, "cannot open %s", device);
	mr = ibv_reg_mr(pd, &messages, sizeof(messages), IBV_ACCESS_LOCAL_WRITE);
	attr.send_cq = ibv_create_cq(verbs, 1, NULL, NULL, 0);
	attr.recv_cq = ibv_create_cq(verbs, 1, NULL, NULL, 0);
	qp = mr && attr.send_cq && attr.recv_cq ? ibv_create_qp(pd, &attr) : NULL;
	if (!qp)
		err(1, "cannot create a QP");
}

/* The device never touches a QP: it says how, and the program moves it. */
static void move_qp(__u32 id, enum ibv_qp_state state)
{
	struct ib_ucm_ioctl_qp_attr query = { .id = id, .qp_state = state };
	const struct ib_uverbs_qp_attr *from = &query.attr;
	const struct ib_uverbs_ah_attr *ah = &from->ah_attr;
	struct ibv_qp_attr to;

	COMMAND(INIT_QP_ATTR, &query);
	to = (struct ibv_qp_attr){
		.qp_state = state,
		.qp_access_flags = from->qp_access_flags,
		.pkey_index = from->pkey_index,
		.port_num = from->port_num,
		.path_mtu = from->path_mtu,
		.dest_qp_num = from->dest_qp_num,
		/* The server's is not known to the device until it is sent in the REP. */
		.rq_psn = first_psn,
		.sq_psn = from->sq_psn,
		.max_rd_atomic = from->max_rd_atomic,
		.max_dest_rd_atomic = from->max_dest_rd_atomic,
		.min_rnr_timer = from->min_rnr_timer,
		.timeout = from->timeout,
		.retry_cnt = from->retry_cnt,
		.rnr_retry = from->rnr_retry,
		.ah_attr = {
			.grh.flow_label = ah->grh.flow_label,
			.grh.sgid_index = ah->grh.sgid_index,
			.grh.hop_limit = ah->grh.hop_limit,
			.grh.traffic_class = ah->grh.traffic_class,
			.dlid = ah->dlid,
			.sl = ah->sl,
			.src_path_bits = ah->src_path_bits,
			.static_rate = ah->static_rate,
			.is_global = ah->is_global,
			.port_num = ah->port_num,
		},
	};
	memcpy(to.ah_attr.grh.dgid.raw, ah->grh.dgid, sizeof(ah->grh.dgid));
	errno = ibv_modify_qp(qp, &to, from->qp_attr_mask);
	if (errno)
		err(1, "cannot move the QP to state %d", state);
}

static void complete(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc)))
		usleep(1000);
	if (count < 0 || wc.status)
		errx(1, "transfer failed: %s", count < 0 ? "poll" : ibv_wc_status_str(wc.status));
}

static void post_receive(void)
{
	struct ibv_sge sge = { (uintptr_t)messages.in, MESSAGE_SIZE, mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	if (ibv_post_recv(qp, &wr, &bad))
		errx(1, "cannot post a receive");
}

static void receive(void)
{
	complete(qp->recv_cq);
	printf("received: %.*s\n", MESSAGE_SIZE, messages.in);
}

static void send_message(const char *text)
{
	struct ibv_sge sge = { (uintptr_t)messages.out, MESSAGE_SIZE, mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND }, *bad;

	snprintf(messages.out, MESSAGE_SIZE, "%.*s", MESSAGE_SIZE - 1, text);
	if (ibv_post_send(qp, &wr, &bad))
		errx(1, "cannot post a send");
	complete(qp->send_cq);
}

/* Waits for an event, which must be of this type, and returns its handle. */
static __u32 expect(enum ib_ucm_event_type type)
{
	struct ib_ucm_ioctl_event event = {};

	do {
		COMMAND(EVENT, &event);
	} while (event.event == IB_UCM_EVENT_MRA_RECEIVED);
	if (event.event != type)
		errx(1, "wanted event %d, got %u with status %u", type, event.event, event.status);
	return event.id;
}

static __u32 create_id(void)
{
	struct ib_ucm_ioctl_create_id create = {};

	COMMAND(CREATE_ID, &create);
	return create.id;
}

static void serve(void)
{
	struct ib_ucm_ioctl_listen listen = {
		.id = create_id(),
		.service_id = htobe64(SERVICE_ID),
	};
	struct ib_ucm_ioctl_destroy_id stop = { .id = listen.id };
	struct ib_ucm_ioctl_rep rep = { .qpn = qp->qp_num, .psn = first_psn, .rnr_retry_count = 7 };
	struct ib_ucm_ioctl_data drep = {};

	COMMAND(LISTEN, &listen);
	puts("listening");
	fflush(stdout);
	rep.id = expect(IB_UCM_EVENT_REQ_RECEIVED);
	COMMAND(DESTROY_ID, &stop);

	move_qp(rep.id, IBV_QPS_INIT);
	post_receive();
	move_qp(rep.id, IBV_QPS_RTR);
	move_qp(rep.id, IBV_QPS_RTS);
	COMMAND(SEND_REP, &rep);
	expect(IB_UCM_EVENT_RTU_RECEIVED);
	puts("connected");

	receive();
	send_message(messages.in);

	drep.id = expect(IB_UCM_EVENT_DREQ_RECEIVED);
	COMMAND(SEND_DREP, &drep);
}

/* On RoCE a GID is an IPv6 address, or an IPv4 address mapped to one. */
static void parse_gid(const char *text, __u8 *gid)
{
	if (inet_pton(AF_INET, text, gid + 12) == 1)
		memset(gid + 10, 0xff, 2);
	else if (inet_pton(AF_INET6, text, gid) != 1)
		errx(1, "%s is not an IP address", text);
}

static void call(const char *source, const char *destination, const char *text)
{
	struct ib_ucm_ioctl_req req = {
		.id = create_id(),
		.service_id = htobe64(SERVICE_ID),
		.qp_type = IB_UCM_QPT_RC,
		.qpn = qp->qp_num,
		.psn = first_psn,
		.retry_count = 7,
		.rnr_retry_count = 7,
		.remote_cm_response_timeout = 20,
		.local_cm_response_timeout = 20,
		.max_cm_retries = 15,
		.primary_path = { .pkey = 0xffff, .mtu = IBV_MTU_1024, .packet_life_time = 16 },
	};
	struct ib_ucm_ioctl_data no_data = { .id = req.id };

	parse_gid(source, req.primary_path.sgid);
	parse_gid(destination, req.primary_path.dgid);
	COMMAND(SEND_REQ, &req);
	expect(IB_UCM_EVENT_REP_RECEIVED);
	move_qp(req.id, IBV_QPS_INIT);
	post_receive();
	move_qp(req.id, IBV_QPS_RTR);
	move_qp(req.id, IBV_QPS_RTS);
	COMMAND(SEND_RTU, &no_data);
	puts("connected");

	send_message(text);
	receive();

	COMMAND(SEND_DREQ, &no_data);
	expect(IB_UCM_EVENT_DREP_RECEIVED);
}

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 5)
		errx(2, "usage: ucm_echo DEVICE [LOCAL_IP SERVER_IP MESSAGE]");
	first_psn = arc4random() & 0xffffff;
	open_ucm(argv[1]);
	create_qp(argv[1]);
	if (argc == 2)
		serve();
	else
		call(argv[2], argv[3], argv[4]);
	puts("disconnected");
	/* Closing the file destroys its handles. */
	return 0;
}
