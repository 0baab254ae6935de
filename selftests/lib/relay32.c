// SPDX-License-Identifier: GPL-2.0
/*
 * A 32-bit program that makes the system calls it is sent, so that any test can
 * run through the compat entry. It reads a number and five arguments, and writes
 * the result. There is no 32-bit libc to link with.
 */

_Static_assert(sizeof(void *) == 4, "build for i386 or arm");

/* The oldest calls have the same numbers on both. */
enum { EXIT = 1, READ = 3, WRITE = 4 };

/* A sixth argument, which only mmap2 has, is zero. */
static long enter(const long *call)
{
#ifdef __arm__
	register long result asm("r0") = call[1], r1 asm("r1") = call[2], r2 asm("r2") = call[3];
	register long r3 asm("r3") = call[4], r4 asm("r4") = call[5], r5 asm("r5") = 0;
	register long number asm("r7") = call[0];

	asm volatile("svc 0"
		     : "+r" (result)
		     : "r" (number), "r" (r1), "r" (r2), "r" (r3), "r" (r4), "r" (r5)
		     : "memory");
#else
	long result;

	asm volatile("push %%ebp; xor %%ebp, %%ebp; int $0x80; pop %%ebp"
		     : "=a" (result)
		     : "a" (call[0]), "b" (call[1]), "c" (call[2]), "d" (call[3]), "S" (call[4]),
		       "D" (call[5])
		     : "memory", "cc");
#endif
	return result;
}

void _start(void)
{
	long call[6], result;
	const long receive[6] = { READ, 0, (long)call, sizeof(call) };
	const long answer[6] = { WRITE, 1, (long)&result, sizeof(result) };
	const long leave[6] = { EXIT };

	while (enter(receive) == sizeof(call)) {
		result = enter(call);
		enter(answer);
	}
	enter(leave);
}
