// SPDX-License-Identifier: GPL-2.0
/* The exports of probe_core. */

#include <linux/module.h>

#include "core.h"

EXPORT_SYMBOL_GPL(probe_string);
EXPORT_SYMBOL_GPL(probe_number);
EXPORT_SYMBOL_GPL(probe_copy);
EXPORT_SYMBOL_GPL(probe_bytes);
EXPORT_SYMBOL_GPL(probe_path);
EXPORT_SYMBOL_GPL(probe_put_hex);
EXPORT_SYMBOL_GPL(probe_put_path);
EXPORT_SYMBOL_GPL(probe_register);
EXPORT_SYMBOL_GPL(probe_unregister);
EXPORT_SYMBOL_GPL(probe_emit);
EXPORT_SYMBOL_GPL(probe_irq_start);
EXPORT_SYMBOL_GPL(probe_irq_wait);
EXPORT_SYMBOL_GPL(probe_next_delay);

MODULE_DESCRIPTION("Common parts of the scriptable consumers, for tests");
MODULE_LICENSE("GPL");
