// SPDX-License-Identifier: GPL-2.0

//! Settings under `/proc/sys`.
