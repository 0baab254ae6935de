// SPDX-License-Identifier: GPL-2.0
/*
 * rdmacm_path ADDRESS: prints in hex the path record that a libibcm program
 * passes to the kernel, having found it with librdmacm.
 */
#include <err.h>
#include <stdio.h>
#include <rdma/ib_user_sa.h>
#include <rdma/rdma_cma.h>

/* libibverbs exports this for libibcm, but installs no header for it. */
void ibv_copy_path_rec_to_kern(struct ib_user_path_rec *to, struct ibv_sa_path_rec *from);

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	struct ib_user_path_rec path = {};
	struct rdma_cm_id *id;

	if (argc != 2 || rdma_getaddrinfo(argv[1], "1", &hints, &address))
		errx(2, "usage: rdmacm_path ADDRESS");
	if (rdma_create_ep(&id, address, NULL, NULL))
		err(1, "%s", argv[1]);
	ibv_copy_path_rec_to_kern(&path, id->route.path_rec);
	for (size_t i = 0; i < sizeof(path); i++)
		printf("%02x", ((unsigned char *)&path)[i]);
	return 0;
}
