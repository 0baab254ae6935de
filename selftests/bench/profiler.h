/* SPDX-License-Identifier: GPL-2.0 */
/* How a program in the guest starts and stops profiler.c: by instructions that do nothing. */

#ifndef PROFILER_H
#define PROFILER_H

#define PROFILER_START 0x70726f31
#define PROFILER_STOP 0x70726f30

static inline void profiler_start(void)
{
	asm volatile("nopl %c0(%%rax)" : : "i"(PROFILER_START) : "memory");
}

static inline void profiler_stop(void)
{
	asm volatile("nopl %c0(%%rax)" : : "i"(PROFILER_STOP) : "memory");
}

#endif
