// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Stands in for another CPU that holds the lock of a BPF ring buffer.
 *
 * A real PMU interrupts with an NMI, in which the kernel only tries that lock. With the personality
 * "contended", each sample runs as an NMI, and its first writes to a ring buffer find it locked.
 * The module parameter locked_writes says how many.
 */
#include <linux/bpf.h>
#include <linux/irq_work.h>
#include <linux/kprobes.h>
#include <linux/module.h>

#include "testpmu.h"

static unsigned int locked_writes;
module_param(locked_writes, uint, 0644);

/* The first members of two structs that are private to kernel/bpf/ringbuf.c. */
struct ring {
	wait_queue_head_t waiters;
	struct irq_work work;
	u64 mask;
	struct page **pages;
	int nr_pages;
	arch_spinlock_t lock ____cacheline_aligned_in_smp;
};

struct ring_map {
	struct bpf_map map;
	struct ring *ring;
};

struct contention {
	unsigned int writes_left;
	arch_spinlock_t *held;
};

static DEFINE_PER_CPU(struct contention, contention);

static void unlock(struct contention *state)
{
	if (state->held)
		arch_spin_unlock(state->held);
	state->held = NULL;
}

static int before_write(struct kprobe *probe, struct pt_regs *regs)
{
	struct contention *state = this_cpu_ptr(&contention);
	struct ring_map *map = (void *)regs_get_kernel_argument(regs, 0);

	if (!state->writes_left) {
		unlock(state);
		return 0;
	}
	state->writes_left--;
	if (!state->held) {
		state->held = &map->ring->lock;
		arch_spin_lock(state->held);
	}
	return 0;
}

static struct kprobe probe = { .symbol_name = "bpf_ringbuf_output", .pre_handler = before_write };

void contention_begin(void)
{
	if (!personality->contended)
		return;
	__preempt_count_add(NMI_OFFSET);
	this_cpu_ptr(&contention)->writes_left = READ_ONCE(locked_writes);
}

void contention_end(void)
{
	struct contention *state = this_cpu_ptr(&contention);

	if (!personality->contended)
		return;
	state->writes_left = 0;
	unlock(state);
	__preempt_count_sub(NMI_OFFSET);
}

int contention_init(void)
{
	return personality->contended ? register_kprobe(&probe) : 0;
}

void contention_exit(void)
{
	if (personality->contended)
		unregister_kprobe(&probe);
}
