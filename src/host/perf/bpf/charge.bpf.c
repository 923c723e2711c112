// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Charges the rise of each CPU's counters to the cgroup that ran there.
 *
 * Each CPU has an owner, the cgroup that was switched in. A CPU's state needs no lock: only that CPU
 * changes it, and no program that does can be preempted. Those that user space starts come in an
 * interrupt, and give way to one that they have cut into.
 *
 * After a change here or in a header, run xtask/build-bpf.
 */
#include "kernel.h"
#include "state.h"
#include "counters.h"
#include "rows.h"
#include "turns.h"
#include "throttling.h"
#include "waits.h"

#define MAX_DEPTH 64

/* A cgroup has an array of its ancestors, by level. Before Linux 6.1 it holds their ids. */
INLINE u64 ancestor_id(u64 address, u64 level)
{
	const struct cgroup *cgroup = (const struct cgroup *)address;
	u64 entry = 0;

	if (!HAS_FIELD(struct cgroup, ancestors)) {
		read_kernel(&entry, sizeof entry, (const u64 *)&cgroup->ancestor_ids + level);
		return entry;
	}
	read_kernel(&entry, sizeof entry, (const u64 *)&cgroup->ancestors + level);
	return READ(struct kernfs_node, READ(struct cgroup, entry, kn), id);
}

/*
 * Finds the row of the owner, whose cgroup is at `address`. Its ancestors get rows too, so that user
 * space can place a cgroup that it has never seen. Those at level MAX_DEPTH and below are passed over.
 */
GLOBAL int place_owner(void)
{
	struct cpu_state *state = this_cpu();
	u64 cgroup, level;

	if (!state)
		return 0;
	cgroup = state->owner;
	state->position = find_row(cgroup);
	if (state->position)
		return 0;
	state->position = position_of(state, OVERFLOW_ROW);
	level = MIN(READ(struct cgroup, state->address, level), MAX_DEPTH);
	for (u64 depth = 0; depth <= MAX_DEPTH; depth++) {
		u64 parent = depth < level ? ancestor_id(state->address, level - 1 - depth) : 0;
		u32 position = add_row(cgroup, parent);

		if (!position) {
			COUNT(map_full);
			break;
		}
		if (!depth)
			state->position = position;
		if (!parent || find_row(parent))
			break;
		cgroup = parent;
	}
	return 0;
}

/* Read once, since another CPU may move the task at any time. */
struct owner {
	u64 id;
	const struct cgroup *cgroup;
};

INLINE struct owner owner_of(const struct task_struct *task, int pid)
{
	const struct cgroup *cgroup = task->cgroups->dfl_cgrp;

	return (struct owner){ pid ? cgroup->kn->id : IDLE, cgroup };
}

INLINE void set_owner(struct cpu_state *state, struct owner owner)
{
	const struct index_entry *entry = index_entry(state, owner.id, 0);

	state->owner = owner.id;
	if (entry && entry->cgroup == owner.id && entry->generation == state->generation) {
		state->position = entry->position;
	} else {
		state->address = (u64)owner.cgroup;
		place_owner();
	}
}

INLINE void charge_owner(struct cpu_state *state)
{
	u64 *row = row_at(state->position);

	if (row)
		add_rises(state, row);
	if (state->position == state->spill_position)
		spill();
}

u32 has_missed_switches;

/* A CPU that comes back online has last reported a switch to its stopper. */
INLINE int was_offline(const struct cpu_state *state, const struct task_struct *running)
{
	return HAS_FIELD(struct sched_entity, cfs_rq) && running->se.cfs_rq->rq->stop->pid == state->pid;
}

/*
 * A kernel may fail to report a switch. User space then attaches on_arrival, which sees the later ones.
 * The time since the last switch that was seen cannot be divided, and goes to the task that is known to
 * have run in it.
 */
INLINE void correct_missed_switch(struct cpu_state *state, const struct task_struct *running)
{
	int pid = running->pid;
	struct history *history;
	struct owner owner;

	if (state->pid == pid)
		return;
	owner = owner_of(running, pid);
	if (!was_offline(state, running)) {
		if (!has_missed_switches)
			alert(SWITCH_MISSED, state->cpu);
		has_missed_switches = 1;
		if (state->owner != owner.id)
			COUNT(missed_switches);
	}
	if (state->owner != owner.id)
		set_owner(state, owner);
	history = counts_waits() ? history_of(state->cpu) : 0;
	if (history)
		correct_turn(history, runner_of(running, owner.id));
}

/* Unless `is_new_task`, the task runs on, in what may be another cgroup. */
INLINE void switch_to(struct cpu_state *state, int is_new_task, const struct task_struct *leaving,
		      const struct task_struct *task)
{
	int pid = task->pid;
	struct owner owner = owner_of(task, pid);
	struct history *history = counts_waits() ? history_of(state->cpu) : 0;
	u64 now = 0, runner = 0;

	state->pid = pid;
	state->tgid = task->tgid;
	if (history) {
		const struct cfs_rq *queue = leaving->se.cfs_rq;

		now = queue->rq->clock;
		runner = runner_of(task, owner.id);
		if (is_new_task)
			note_throttling(queue, now);
		if (history->runner != runner)
			charge_sharing(state, history, now);
	}
	if (state->owner != owner.id) {
		charge_owner(state);
		set_owner(state, owner);
	}
	if (!history)
		return;
	if (is_new_task && pid)
		charge_wait(state, history, task, now);
	if (history->runner != runner)
		begin_turn(history, runner, now);
}

SECTION("tp_btf/sched_switch") int on_switch(const u64 *args)
{
	struct cpu_state *state = this_cpu();

	if (state && state->owner) {
		const struct task_struct *leaving = (const struct task_struct *)args[1];

		correct_missed_switch(state, leaving);
		switch_to(state, 1, leaving, (const struct task_struct *)args[2]);
	}
	return 0;
}

/* Attached only while waits are counted. */
SECTION("tp_btf/sched_migrate_task") int on_migrate(const u64 *args)
{
	const struct task_struct *task = (const struct task_struct *)args[0];

	if (counts_waits() && task->on_rq == MIGRATING)
		carry_wait(task, owner_of(task, 1).id, args[1]);
	return 0;
}

/* Attached only while waits are counted, on a kernel that delays dequeues. */
SECTION("tp_btf/sched_wakeup") int on_wakeup(const u64 *args)
{
	if (counts_waits())
		rule_out_sleep((const struct task_struct *)args[0]);
	return 0;
}

/* Attached only while waits are counted. */
SECTION("tp_btf/sched_process_free") int on_task_freed(const u64 *args)
{
	if (counts_waits())
		free_waiter((const struct task_struct *)args[0]);
	return 0;
}

/* What a program answers that user space has started, and must start again. Also in the Rust code. */
#define BUSY 1

INLINE void set_busy(struct cpu_state *state, u32 is_busy)
{
	asm volatile("" ::: "memory");
	state->is_busy = is_busy;
	asm volatile("" ::: "memory");
}

/* Runs in a task that has just been switched in. Attached only once the kernel has left a switch out. */
SECTION("tp_btf/sched_exit_tp") int on_arrival(const u64 *args)
{
	const struct task_struct *running = get_current_task();
	struct cpu_state *state = this_cpu();

	if (state && state->pid != running->pid) {
		set_busy(state, 1);
		if (state->owner)
			switch_to(state, 0, running, running);
		set_busy(state, 0);
	}
	return 0;
}

/* Under PREEMPT_RT, the lock around the cgroups' tracepoints turns off neither interrupts nor preemption. */
#define MAY_PREEMPT_MOVER (HAS_FIELD(struct spinlock, lock) && HAS_FIELD(struct srcu_ctr, srcu_locks))

/*
 * Runs on the CPU of whoever moved a task, and so catches a task that moves itself. User space runs it,
 * without a cgroup, on each CPU that after_move names.
 */
SECTION("raw_tp/cgroup_attach_task") int on_move(const u64 *args)
{
	const struct task_struct *running = get_current_task();
	struct cpu_state *state = this_cpu();

	if (!state || (MAY_PREEMPT_MOVER && args[0]))
		return 0;
	if (state->is_busy)
		return BUSY;
	set_busy(state, 1);
	if (state->owner) {
		/* What a task did before it moved itself must not follow it. */
		if (args[0] != (u64)running->cgroups->dfl_cgrp)
			correct_missed_switch(state, running);
		switch_to(state, 0, running, running);
	}
	set_busy(state, 0);
	return 0;
}

GLOBAL int alert_if_running(u32 cpu, int tgid, u64 cgroup)
{
	const struct cpu_state *state = state_of(cpu);

	if (state && state->tgid == tgid && state->owner && state->owner != cgroup)
		alert(TASK_MOVED, cpu);
	return 0;
}

/* Attached after on_move. Finds the CPUs on which threads of the moved process still run for the old cgroup. */
SECTION("tp_btf/cgroup_attach_task") int after_move(const u64 *args)
{
	const struct task_struct *moved = (const struct task_struct *)args[2];
	u64 cgroup = owner_of(moved, 1).id;
	int tgid = moved->tgid;

	for (u32 cpu = 0; cpu < cpu_count; cpu++)
		alert_if_running(cpu, tgid, cgroup);
	return 0;
}

INLINE void flush_history(const struct cpu_state *state, const struct task_struct *running, u64 sibling)
{
	struct history *history = history_of(state->cpu);
	u64 now = running->se.cfs_rq->rq->clock;

	if (!history)
		return;
	if (!state->owner) {
		history->sibling = sibling;
		history->shared_until = now;
		history->started = history->started ?: now;
		begin_turn(history, runner_of(running, owner_of(running, running->pid).id), now);
	}
	charge_sharing(state, history, now);
}

/* User space runs this on each CPU, with the side to turn to, whether to stop, and the history's `sibling`. */
SECTION("raw_tp/flush") int flush(const u64 *args)
{
	const struct task_struct *running = get_current_task();
	struct cpu_state *state = this_cpu();
	u64 side = args[0] & 1;

	if (!state)
		return 0;
	if (state->is_busy)
		return BUSY;
	if (state->owner) {
		correct_missed_switch(state, running);
	} else {
		/* The charge below then only notes where the counters stand. */
		state->cpu = get_cpu();
		turn_to(state, side);
		find_addresses(state);
	}
	if (counts_waits())
		flush_history(state, running, args[2]);
	charge_owner(state);
	turn_to(state, side);
	state->owner = 0;
	state->pid = running->pid;
	state->tgid = running->tgid;
	if (!args[1])
		set_owner(state, owner_of(running, state->pid));
	return 0;
}

/* Tells user space what it has found in the kernel. The bits are also in the Rust code. */
SECTION("raw_tp/features") int features(const u64 *args)
{
	enum { COUNTS_WAITS = 1, NEEDS_WAKEUPS = 2 };

	return counts_waits() ? COUNTS_WAITS | (DELAYS_DEQUEUE ? NEEDS_WAKEUPS : 0) : 0;
}

/*
 * Tells user space the name of each new cgroup, before any task can enter it. The cgroup may be gone
 * again before user space looks at the filesystem.
 */
SECTION("tp_btf/cgroup_mkdir") int on_mkdir(const u64 *args)
{
	const struct cgroup *cgroup = (const struct cgroup *)args[0];
	struct notice notice = { .id = cgroup->kn->id, .parent = cgroup->self.parent->cgroup->kn->id };
	long copied = read_string(notice.name, sizeof notice.name, cgroup->kn->name);
	/* Without the final NUL. The type shows the verifier that it is within the name. */
	u8 length = copied - 1;
	int is_half_full = ringbuf_query(&notices, UNREAD_BYTES) > NOTICE_RING_BYTES / 2;

	/* Hierarchy 0 is cgroup v2. */
	if (!cgroup->root->hierarchy_id && copied > 0)
		ringbuf_output(&notices, &notice, 2 * sizeof(u64) + length, is_half_full ? FORCE_WAKEUP : NO_WAKEUP);
	return 0;
}

/* The kernel lets only a GPL-compatible program read counters. */
char licence[] SECTION("license") = "GPL";
