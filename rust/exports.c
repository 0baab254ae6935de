// SPDX-License-Identifier: GPL-2.0
/*
 * Exports the library crates' symbols and the C helpers, which generic and
 * inline Rust code calls from the modules that use it.
 */

#include <linux/export.h>

#define EXPORT_SYMBOL_RUST_GPL(sym) extern int sym; EXPORT_SYMBOL_GPL(sym)

#include "exports_generated.h"
