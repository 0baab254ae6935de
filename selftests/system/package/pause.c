// SPDX-License-Identifier: GPL-2.0
/*
 * For LD_PRELOAD. Before a program renames or removes a file, this sends the
 * file's name to the socket at PAUSE_SOCKET, and waits until that is closed.
 * For a rename, it is the new name.
 * What the listener then sees is what a SIGKILL at that point would leave.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void pause_at(const char *file)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	char end;

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", getenv("PAUSE_SOCKET"));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    write(fd, file, strlen(file) + 1) < 0 || read(fd, &end, 1) < 0)
		abort();
	close(fd);
}

#define AFTER_A_PAUSE(function, file, ...) \
	(pause_at(file), ((typeof(&function))dlsym(RTLD_NEXT, #function))(__VA_ARGS__))

int rename(const char *from, const char *to)
{
	return AFTER_A_PAUSE(rename, to, from, to);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
	return AFTER_A_PAUSE(renameat, to, from_dir, from, to_dir, to);
}

int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned int flags)
{
	return AFTER_A_PAUSE(renameat2, to, from_dir, from, to_dir, to, flags);
}

int unlink(const char *file)
{
	return AFTER_A_PAUSE(unlink, file, file);
}

int unlinkat(int dir, const char *file, int flags)
{
	return AFTER_A_PAUSE(unlinkat, file, dir, file, flags);
}
