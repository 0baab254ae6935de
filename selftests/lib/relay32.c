// SPDX-License-Identifier: GPL-2.0
/*
 * A 32-bit program that makes the system calls it is sent, so that any test can
 * run through the compat entry. It reads a number and five arguments, and writes
 * the result. There is no 32-bit libc to link with.
 */

#include <asm/unistd_32.h>

_Static_assert(sizeof(void *) == 4, "build with -m32");

/* A sixth argument, which only mmap2 has, is zero. */
static long enter(const long *call)
{
	long result;

	asm volatile("push %%ebp; xor %%ebp, %%ebp; int $0x80; pop %%ebp"
		     : "=a" (result)
		     : "a" (call[0]), "b" (call[1]), "c" (call[2]), "d" (call[3]), "S" (call[4]),
		       "D" (call[5])
		     : "memory", "cc");
	return result;
}

void _start(void)
{
	long call[6], result;
	const long receive[6] = { __NR_read, 0, (long)call, sizeof(call) };
	const long answer[6] = { __NR_write, 1, (long)&result, sizeof(result) };
	const long leave[6] = { __NR_exit };

	while (enter(receive) == sizeof(call)) {
		result = enter(call);
		enter(answer);
	}
	enter(leave);
}
