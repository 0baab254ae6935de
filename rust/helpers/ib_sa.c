// SPDX-License-Identifier: GPL-2.0

#include <rdma/ib_sa.h>

void rust_rdma_helper_sa_convert_path_opa_to_ib(struct sa_path_rec *dest, struct sa_path_rec *src)
{
	sa_convert_path_opa_to_ib(dest, src);
}

void rust_rdma_helper_sa_convert_path_ib_to_opa(struct sa_path_rec *dest, struct sa_path_rec *src)
{
	sa_convert_path_ib_to_opa(dest, src);
}
