// SPDX-License-Identifier: GPL-2.0
/*
 * fill NODE COUNT [FREE_BITS]: makes up to COUNT handles, and says how far it got.
 * With FREE_BITS each also listens, with a mask that leaves those bits out.
 */

#include <endian.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include <rdma/ib_user_cm_ioctl.h>

int main(int argc, char **argv)
{
	int fd = argc > 2 ? open(argv[1], O_RDWR) : -1;
	__u64 made;

	if (fd < 0)
		err(1, "usage: fill NODE COUNT [FREE_BITS]");
	errno = 0;
	for (made = 0; made < strtoull(argv[2], NULL, 0); made++) {
		struct ib_ucm_ioctl_create_id create = { .size = sizeof(create) };
		struct ib_ucm_ioctl_listen listen = { .size = sizeof(listen) };

		if (ioctl(fd, IB_UCM_IOCTL_CREATE_ID, &create))
			break;
		if (argc == 3)
			continue;
		listen.id = create.id;
		listen.service_id = htobe64((made + 1) << 32);
		listen.service_mask = htobe64(~strtoull(argv[3], NULL, 0));
		if (ioctl(fd, IB_UCM_IOCTL_LISTEN, &listen))
			break;
	}
	printf("%llu handles: %m\n", made);
	return 0;
}
