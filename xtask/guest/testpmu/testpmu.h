/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* A branch-recording PMU for test guests. A timer drives it, and one cycle is one nanosecond. */
#pragma once

#include <linux/perf_event.h>
#include <linux/version.h>

#define KERNEL_HAS_COUNTERS (LINUX_VERSION_CODE >= KERNEL_VERSION(6, 8, 0))
#define MAX_DEPTH 32
#define COUNTER_NR 4
#define COUNTER_WIDTH 2
#define BRS_EVENT 0xc4
#define BRANCH(name) PERF_SAMPLE_BRANCH_##name

/* What one kind of PMU accepts and records. */
struct personality {
	const char *name;
	unsigned int depth;	/* 0: no branch stacks */
	unsigned int max_precise;
	u64 refused;		/* bits of branch_sample_type */
	bool hybrid;		/* cpu_core on even CPUs, cpu_atom on odd ones */
	bool brs;		/* branch stacks only by the rules of AMD's branch sampling */
	bool shared_privilege;	/* branches are of the event's own privilege levels */
	bool always_types;	/* types even without PERF_SAMPLE_BRANCH_TYPE_SAVE */
	bool predictions, cycles, transactions, speculation, fusion, counters, xmm;
	bool ibs;		/* precise events go to AMD's instruction-based sampling */
	bool lbr_v2;		/* the CPU has the flag amd_lbr_v2 */
	bool no_freeze;		/* the stack goes on recording in the interrupt handler */
	bool brs_flag;		/* the CPU has the flag brs, whether or not the driver uses it */
	bool contended;		/* samples come in NMIs, while the BPF ring buffer is locked */
	bool no_interrupt;	/* refuses sampling events */
	bool silent;		/* accepts them, and never fires */
};

extern const struct personality *personality;

struct core_pmu {
	struct pmu pmu;
	struct cpumask cpus;
};

/* A branch as the CPU took it. tracer/tests/guest/script.rs writes these. */
struct taken_branch {
	struct perf_branch_entry entry;
	u8 occurred[7];		/* of each generic hardware event, since the branch before */
	u8 fused_bytes;		/* the length of an instruction that was fused with the branch */
};

/* The branches before one sample, newest first. */
struct history {
	u32 nr;
	u32 in_kernel;		/* the sample waits for an interrupt in this mode */
	struct taken_branch branches[];
};

/* A branch stack as the kernel takes it from a driver. */
struct recorded {
	u64 words[2 + 3 * MAX_DEPTH];	/* a struct perf_branch_stack */
	u64 counters[MAX_DEPTH];
};

/* contention.c */
int contention_init(void);
void contention_exit(void);
void contention_begin(void);
void contention_end(void);

/* cpu_flags.c */
void show_cpu_flags(bool shown);

/* personalities.c */
bool goes_to_ibs(struct perf_event *event);
int choose_personality(const char *name);
int check_event(struct perf_event *event);

/* recorder.c */
bool logs_counters(struct perf_event *event);
bool group_logs_counters(struct perf_event *leader);
void record(struct perf_event *event, const struct history *history, struct recorded *out);

/* script.c */
void script_init(void);
void script_exit(void);
bool script_next(struct perf_event *event, struct pt_regs *regs, struct recorded *out);

/* sysfs.c */
extern const struct attribute_group *pmu_groups[];
