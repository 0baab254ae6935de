/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Module parameters that can be changed in sysfs, which the kernel crate's cannot.
 * Rust reads them through parameters!, in macros/parameters.rs, which relies on
 * nothing else having a name that starts with ranged_.
 */
#ifndef RUST_RDMA_PARAMETER_H
#define RUST_RDMA_PARAMETER_H

#include <linux/moduleparam.h>

/* After each change, the expression @then is evaluated. It may sleep. */
#define WATCHED_PARAMETER(module, name, initial, least, most, then, description)		\
	extern unsigned int ranged_##module##_##name;						\
	unsigned int ranged_##module##_##name = (initial);					\
	static int set_##name(const char *text, const struct kernel_param *kp)			\
	{											\
		return param_set_uint_minmax(text, kp, (least), (most)) ?: ((then), 0);		\
	}											\
	module_param_call(name, set_##name, param_get_uint, &ranged_##module##_##name, 0644);	\
	__MODULE_PARM_TYPE(name, "uint");							\
	MODULE_PARM_DESC(name, description " (default: " #initial ")")

#define RANGED_PARAMETER(module, name, initial, least, most, description)			\
	WATCHED_PARAMETER(module, name, initial, least, most, (void)0, description)

#endif /* RUST_RDMA_PARAMETER_H */
