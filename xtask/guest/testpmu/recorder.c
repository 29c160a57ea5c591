// SPDX-License-Identifier: MIT OR GPL-2.0
/* Turns the branches that were taken into the stack that this PMU and its driver would report. */
#include "testpmu.h"

bool logs_counters(struct perf_event *event)
{
#if KERNEL_HAS_COUNTERS
	return has_branch_stack(event) && branch_sample_counters(event);
#else
	return false;
#endif
}

bool group_logs_counters(struct perf_event *leader)
{
	struct perf_event *sibling;

	list_for_each_entry(sibling, &leader->sibling_list, sibling_list)
		if (logs_counters(sibling))
			return true;
	return logs_counters(leader);
}

/* The bits of branch_sample_type that ask for this kind of branch. */
static u64 kind_filters(const struct perf_branch_entry *entry)
{
	if (entry->abort)
		return BRANCH(ABORT_TX);
	switch (entry->type) {
	case PERF_BR_COND:
		return BRANCH(COND);
	case PERF_BR_IND:
		return BRANCH(IND_JUMP);
	case PERF_BR_CALL:
		return BRANCH(ANY_CALL) | BRANCH(CALL);
	case PERF_BR_IND_CALL:
		return BRANCH(ANY_CALL) | BRANCH(IND_CALL);
	case PERF_BR_SYSCALL:
	case PERF_BR_IRQ:
		return BRANCH(ANY_CALL);
	case PERF_BR_RET:
	case PERF_BR_SYSRET:
	case PERF_BR_ERET:
		return BRANCH(ANY_RETURN);
	default:
		return 0;
	}
}

/*
 * In call-stack mode a return takes its call off the stack. Branches come newest first, so
 * `returns` counts the returns whose calls have not come yet.
 */
static bool is_open_call(const struct perf_branch_entry *entry, unsigned int *returns)
{
	if (entry->type == PERF_BR_RET)
		++*returns;
	if (entry->type != PERF_BR_CALL && entry->type != PERF_BR_IND_CALL)
		return false;
	if (!*returns)
		return true;
	--*returns;
	return false;
}

static bool passes(const struct perf_branch_entry *entry, u64 asked, unsigned int *returns)
{
	u64 transactions = asked & (BRANCH(IN_TX) | BRANCH(NO_TX));

	if (!(asked & ((s64)entry->to < 0 ? BRANCH(KERNEL) : BRANCH(USER))))
		return false;
	if (transactions && !(transactions & (entry->in_tx ? BRANCH(IN_TX) : BRANCH(NO_TX))))
		return false;
	if (asked & BRANCH(CALL_STACK))
		return is_open_call(entry, returns);
	return asked & (BRANCH(ANY) | kind_filters(entry));
}

static struct perf_branch_entry report(const struct taken_branch *taken, u64 asked)
{
	struct perf_branch_entry entry = taken->entry;
	bool decodes = asked & BRANCH(TYPE_SAVE) || !(asked & BRANCH(ANY));

	/* The first LBR v2 drivers corrected a fused pair's address only if they decoded it anyway. */
	if (personality->fusion && !decodes)
		entry.from -= taken->fused_bytes;
	if (!personality->always_types && !(asked & BRANCH(TYPE_SAVE)))
		entry.type = entry.new_type = 0;
	if (!personality->predictions || asked & BRANCH(NO_FLAGS))
		entry.mispred = entry.predicted = 0;
	if (!personality->cycles || asked & BRANCH(NO_CYCLES))
		entry.cycles = 0;
	if (!personality->transactions)
		entry.in_tx = entry.abort = 0;
	if (!personality->speculation)
		entry.spec = 0;
	return entry;
}

static void pack_counter(struct perf_event *event, const struct taken_branch *taken, u64 *word,
			 unsigned int *shift)
{
	if (!logs_counters(event))
		return;
	if (event->attr.type == PERF_TYPE_HARDWARE)
		*word |= min_t(u64, taken->occurred[event->attr.config], BIT(COUNTER_WIDTH) - 1) << *shift;
	*shift += COUNTER_WIDTH;
}

static u64 pack_counters(struct perf_event *leader, const struct taken_branch *taken)
{
	struct perf_event *sibling;
	unsigned int shift = 0;
	u64 word = 0;

	pack_counter(leader, taken, &word, &shift);
	list_for_each_entry(sibling, &leader->sibling_list, sibling_list)
		pack_counter(sibling, taken, &word, &shift);
	return word;
}

/* Without a freeze, the interrupt handler's own branches push all others off the stack. */
static void record_handler(struct perf_branch_stack *stack)
{
	while (stack->nr < personality->depth)
		stack->entries[stack->nr++] = (struct perf_branch_entry){
			.from = (u64)record_handler, .to = (u64)record,
		};
}

void record(struct perf_event *event, const struct history *history, struct recorded *out)
{
	struct perf_branch_stack *stack = (void *)out->words;
	u64 asked = event->attr.branch_sample_type;
	unsigned int returns = 0;

	stack->nr = 0;
	stack->hw_idx = -1ULL;
	if (goes_to_ibs(event))
		return;
	if (personality->no_freeze && asked & BRANCH(KERNEL))
		record_handler(stack);
	for (int i = 0; i < history->nr && stack->nr < personality->depth; i++) {
		const struct taken_branch *taken = &history->branches[i];

		if (!passes(&taken->entry, asked, &returns))
			continue;
		out->counters[stack->nr] = pack_counters(event->group_leader, taken);
		stack->entries[stack->nr++] = report(taken, asked);
	}
}
