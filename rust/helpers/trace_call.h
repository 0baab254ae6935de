/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A tracepoint is an inline, so Rust reaches it through a function.
 * bindgen sees only its declaration.
 */
#ifndef RUST_RDMA_TRACE_CALL_H
#define RUST_RDMA_TRACE_CALL_H

#ifdef __BINDGEN__
#define TRACE_CALL(function, tracepoint, parameters, ...)	\
	void function parameters;				\
	static_assert(sizeof(#tracepoint))
#else
#define TRACE_CALL(function, tracepoint, parameters, arguments)	\
	void function parameters;				\
	void function parameters { tracepoint arguments; }	\
	static_assert(true)
#endif

#endif /* RUST_RDMA_TRACE_CALL_H */
