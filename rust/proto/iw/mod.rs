// SPDX-License-Identifier: GPL-2.0

//! The iWARP connection manager and its port mapper.
