// SPDX-License-Identifier: GPL-2.0
/*
 * A QEMU plugin that counts the instructions of an x86-64 guest by kernel call chain, between
 * the two marks of profiler.h. It needs VM_COUNT, under which one thread runs all CPUs.
 *
 * The chains form a tree, whose inner nodes are calls and whose leaves are blocks of code.
 * Line N of the output is node N: its parent, its address in hex, and its instructions.
 * Node 0, the root, has no line. All of user space has the address 0.
 *
 * A call notes its chain under the address of the stack slot that it writes, and a return
 * resumes the chain of the slot that it reads. So a switch of tasks needs no case of its own.
 */

#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "profiler.h"
#include "qemu_plugin.h"

#define OUTPUT "/mnt/share/profile"
#define MAX_CPUS 8
#define HASH_BITS 22
#define BUCKETS (1 << HASH_BITS)
#define MAX_NODES (BUCKETS / 2)
#define ROOT 0
/* A kernel address has 16 bits that are always set, where a block's length can go instead. */
#define ADDRESS_BITS 48
#define HIGH_BITS (~UINT64_C(0) << ADDRESS_BITS)

struct node {
	uint64_t address, instructions;
	uint32_t parent;
};

struct slot {
	uint64_t address;
	uint32_t chain;
};

static struct {
	struct node nodes[MAX_NODES];
	uint32_t last, index[BUCKETS];
	/* A collision only cuts one chain short. */
	struct slot slots[BUCKETS];
	uint32_t chains[MAX_CPUS];
} profile;

static uint64_t plugin;
static bool counting;

const int qemu_plugin_version = QEMU_PLUGIN_VERSION;

static uint32_t hash(uint64_t key)
{
	return key * UINT64_C(0x61c8864680b583eb) >> (64 - HASH_BITS);
}

static uint32_t child(uint32_t parent, uint64_t address)
{
	uint32_t at, node;

	for (at = hash(address ^ (uint64_t)parent << 32); (node = profile.index[at]);
	     at = (at + 1) % BUCKETS)
		if (profile.nodes[node].parent == parent && profile.nodes[node].address == address)
			return node;
	node = ++profile.last;
	if (node == MAX_NODES)
		errx(1, "the profile has too many call chains");
	profile.nodes[node] = (struct node){ .address = address, .parent = parent };
	profile.index[at] = node;
	return node;
}

static void on_kernel_block(unsigned int cpu, void *block)
{
	uint32_t node = child(profile.chains[cpu], (uint64_t)block | HIGH_BITS);

	profile.nodes[node].instructions += (uint64_t)block >> ADDRESS_BITS;
}

static void on_user_block(unsigned int cpu, void *length)
{
	profile.chains[cpu] = ROOT;
	profile.nodes[child(ROOT, 0)].instructions += (uint64_t)length;
}

static void on_call(unsigned int cpu, uint32_t info, uint64_t address, void *site)
{
	profile.slots[hash(address)] = (struct slot){ address, profile.chains[cpu] };
	profile.chains[cpu] = child(profile.chains[cpu], (uint64_t)site);
}

static void on_return(unsigned int cpu, uint32_t info, uint64_t address, void *unused)
{
	struct slot *slot = &profile.slots[hash(address)];

	profile.chains[cpu] = slot->address == address ? slot->chain : ROOT;
	slot->address = 0;
}

static void write_profile(void)
{
	FILE *file = fopen(OUTPUT, "w");
	struct node *it;

	if (!file)
		err(1, OUTPUT);
	for (it = &profile.nodes[1]; it <= &profile.nodes[profile.last]; it++)
		fprintf(file, "%" PRIu32 " %" PRIx64 " %" PRIu64 "\n", it->parent, it->address,
			it->instructions);
	if (fclose(file))
		err(1, OUTPUT);
}

static void on_translation(uint64_t id, struct qemu_plugin_tb *block);

static void attach(uint64_t id)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
}

static void on_mark(unsigned int cpu, void *mark)
{
	counting = (uint64_t)mark == PROFILER_START;
	if (counting)
		memset(&profile, 0, sizeof(profile));
	else
		write_profile();
	/* Has all code translated anew, so that it is slow only between the marks. */
	qemu_plugin_reset(plugin, attach);
}

static void watch_marks(struct qemu_plugin_insn *insn)
{
	static const uint8_t nopl[] = { 0x0f, 0x1f, 0x80 };
	uint8_t code[sizeof(nopl) + sizeof(uint32_t)] = {};
	uint32_t mark;

	qemu_plugin_insn_data(insn, code, sizeof(code));
	memcpy(&mark, code + sizeof(nopl), sizeof(mark));
	if (!memcmp(code, nopl, sizeof(nopl)) && (mark == PROFILER_START || mark == PROFILER_STOP))
		qemu_plugin_register_vcpu_insn_exec_cb(insn, on_mark, QEMU_PLUGIN_CB_NO_REGS,
						       (void *)(uint64_t)mark);
}

/* REX, and those with which the kernel pads a call that it patches. */
static bool is_prefix(uint8_t byte)
{
	return byte >> 4 == 4 || byte == 0x2e || byte == 0x3e || byte == 0x67;
}

static void watch_calls(struct qemu_plugin_insn *insn)
{
	uint8_t code[16] = {}, *opcode = code;

	qemu_plugin_insn_data(insn, code, sizeof(code) - 1);
	while (is_prefix(*opcode))
		opcode++;
	if (*opcode == 0xe8 || (*opcode == 0xff && (opcode[1] >> 3 & 7) == 2))
		qemu_plugin_register_vcpu_mem_cb(insn, on_call, QEMU_PLUGIN_CB_NO_REGS,
						 QEMU_PLUGIN_MEM_W,
						 (void *)qemu_plugin_insn_vaddr(insn));
	else if (*opcode == 0xc3)
		qemu_plugin_register_vcpu_mem_cb(insn, on_return, QEMU_PLUGIN_CB_NO_REGS,
						 QEMU_PLUGIN_MEM_R, NULL);
}

static void on_translation(uint64_t id, struct qemu_plugin_tb *block)
{
	uint64_t address = qemu_plugin_tb_vaddr(block), length = qemu_plugin_tb_n_insns(block), i;
	uint64_t packed = length << ADDRESS_BITS | (address & ~HIGH_BITS);
	bool in_kernel = address >= HIGH_BITS;

	if (counting)
		qemu_plugin_register_vcpu_tb_exec_cb(block,
						     in_kernel ? on_kernel_block : on_user_block,
						     QEMU_PLUGIN_CB_NO_REGS,
						     (void *)(in_kernel ? packed : length));
	for (i = 0; i < length; i++) {
		if (!in_kernel)
			watch_marks(qemu_plugin_tb_get_insn(block, i));
		else if (counting)
			watch_calls(qemu_plugin_tb_get_insn(block, i));
	}
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	plugin = id;
	attach(id);
	return 0;
}
