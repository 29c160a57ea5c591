// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Decides which branches each sample gets, through two files in debugfs.
 *
 *   testpmu/script   takes a sequence of struct history, in one write
 *   testpmu/left     how many bytes of it are left to play; the first read starts the playing
 *
 * Tasks named "player" get the script, each history once and in order, and no other sample.
 * So a test knows exactly what must come out. All other tasks get one fixed history.
 */
#include <linux/debugfs.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "testpmu.h"

static DEFINE_RAW_SPINLOCK(lock);
static void *script;
static size_t length, position;
static bool playing;
static struct dentry *folder;

static u64 fixed_words[1 + MAX_DEPTH * sizeof(struct taken_branch) / sizeof(u64)];
static struct history *const fixed = (void *)fixed_words;

static size_t size_of(const struct history *history)
{
	return struct_size(history, branches, history->nr);
}

bool script_next(struct perf_event *event, struct pt_regs *regs, struct recorded *out)
{
	const struct history *next = NULL;

	raw_spin_lock(&lock);
	if (strcmp(current->comm, "player")) {
		/* Inside exec, a player is traced a moment before it has its name. */
		if (!current->in_execve)
			next = fixed;
	} else if (playing && position < length) {
		const struct history *due = script + position;

		if (!due->in_kernel == !!user_mode(regs)) {
			next = due;
			position += size_of(due);
		}
	}
	if (next)
		record(event, next, out);
	raw_spin_unlock(&lock);
	return next;
}

static ssize_t write_script(struct file *file, const char __user *bytes, size_t count, loff_t *offset)
{
	void *new = vmemdup_user(bytes, count);
	size_t end = 0;

	if (IS_ERR(new))
		return PTR_ERR(new);
	while (end + sizeof(struct history) <= count)
		end += size_of(new + end);
	if (end != count) {
		kvfree(new);
		return -EINVAL;
	}
	raw_spin_lock_irq(&lock);
	swap(script, new);
	length = count;
	position = 0;
	playing = false;
	raw_spin_unlock_irq(&lock);
	kvfree(new);
	return count;
}

static const struct file_operations script_operations = { .owner = THIS_MODULE, .write = write_script };

static int read_left(void *unused, u64 *left)
{
	raw_spin_lock_irq(&lock);
	playing = true;
	*left = length - position;
	raw_spin_unlock_irq(&lock);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(left_operations, read_left, NULL, "%llu\n");

void script_init(void)
{
	fixed->nr = MAX_DEPTH;
	for (int i = 0; i < MAX_DEPTH; i++)
		fixed->branches[i].entry = (struct perf_branch_entry){
			.from = 0x1000 + i, .to = 0x2000 + i, .type = PERF_BR_COND,
			.predicted = 1, .cycles = i + 1,
		};
	folder = debugfs_create_dir("testpmu", NULL);
	debugfs_create_file("script", 0200, folder, NULL, &script_operations);
	debugfs_create_file_unsafe("left", 0444, folder, NULL, &left_operations);
}

void script_exit(void)
{
	debugfs_remove(folder);
	kvfree(script);
}
