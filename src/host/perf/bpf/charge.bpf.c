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
#include "overhead.h"
#include "rows.h"
#include "counters.h"
#include "owners.h"
#include "windows.h"
#include "turns.h"
#include "throttling.h"
#include "waiters.h"
#include "division.h"
#include "blocks.h"
#include "losses.h"
#include "waits.h"
#include "in_progress.h"
#include "census.h"
#include "host.h"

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
	state->may_have_migrant = 1;
	owner = owner_of(running, pid);
	if (!was_offline(state, running)) {
		if (!has_missed_switches)
			alert(SWITCH_MISSED, state->cpu);
		has_missed_switches = 1;
		if (state->owner != owner.id)
			COUNT(missed_switches);
	}
	if (state->owner != owner.id) {
		/* The row has the wait with which the earlier turn began. */
		spill_owner(state);
		set_owner(state, owner);
	}
	history = counts_waits() ? history_of(state->cpu) : 0;
	if (!history)
		return;
	correct_turn(history, runner_of(running, owner.id));
	if (pid)
		charge_unseen_wait(history, running, pid);
}

/* Unless it is a new task, it runs on, in what may be another cgroup. */
enum change { SAME_TASK, NEW_TASK };

INLINE void switch_to(struct cpu_state *state, enum change change, int is_preempted, const struct task_struct *leaving,
		      const struct task_struct *task)
{
	int pid = task->pid, came_unseen = change == SAME_TASK && state->pid != pid;
	struct owner owner = owner_of(task, pid);
	struct history *history = counts_waits() ? history_of(state->cpu) : 0;
	u64 now = 0, runner = 0;

	state->pid = pid;
	state->tgid = task->tgid;
	if (history) {
		const struct rq *rq = leaving->se.cfs_rq->rq;

		now = rq->clock;
		runner = runner_of(task, owner.id);
		if (change == NEW_TASK && leaving->pid)
			note_departure(state->cpu, history, leaving, is_preempted, now);
		/* There a soft interrupt can be preempted. */
		if (IS_PREEMPT_RT && history->losses.softirq_since)
			stop_timing(&history->losses.softirq_since, &history->losses.handlers);
		if (cpustat_distance)
			follow_samples(history, leaving, task);
		if (history->runner != runner) {
			charge_sharing(state, history, now);
			if (counts_lost_time)
				charge_losses(state, &history->losses, rq);
		}
	}
	if (state->owner != owner.id) {
		charge_owner(state, leaving);
		set_owner(state, owner);
		if (read_price)
			plan_turn(state);
	}
	/* A task that came in unseen has counted its migration, and lost the bit. */
	state->may_have_migrant |= change == SAME_TASK || TASK_BIT(TYPED, task, sched_migrated);
	if (!history)
		return;
	if (change == NEW_TASK && pid)
		charge_wait(state, history, task, now);
	else if (came_unseen && pid)
		charge_unseen_wait(history, task, pid);
	if (history->runner != runner)
		begin_turn(history, runner, now);
}

HOOK("tp_btf/sched_switch", on_switch)
{
	if (state && state->owner) {
		const struct task_struct *leaving = (const struct task_struct *)args[1];

		state->switches++;
		correct_missed_switch(state, leaving);
		switch_to(state, NEW_TASK, args[0], leaving, (const struct task_struct *)args[2]);
	}
}

/* Attached only while waits are counted. */
HOOK("tp_btf/sched_migrate_task", on_migrate)
{
	const struct task_struct *task = (const struct task_struct *)args[0];

	if (!counts_waits() || task->on_rq != MIGRATING)
		return;
	/* An idle CPU moves tasks for others, and then has their pairs. */
	if (state)
		state->asleep_at = 0;
	carry_wait(task, owner_of(task, 1).id, args[1]);
}

/* Attached only while waits are counted, on a kernel that delays dequeues. */
HOOK("tp_btf/sched_wakeup", on_wakeup)
{
	if (counts_waits())
		rule_out_sleep((const struct task_struct *)args[0]);
}

/* Attached only while waits are counted. */
HOOK("tp_btf/sched_process_free", on_task_freed)
{
	if (counts_waits())
		free_waiter((const struct task_struct *)args[0]);
}

/* Attached for a moment, so that user space can time the kernel's way to a hook. */
HOOK("raw_tp/task_rename", on_rename)
{
}

/* What a program answers that user space has started. The first two must start again. Also in the Rust code. */
enum { BUSY = 1, UNFINISHED, ASLEEP };

INLINE void set_busy(struct cpu_state *state, u32 is_busy)
{
	BARRIER();
	state->is_busy = is_busy;
	BARRIER();
}

/* Runs in a task that has just been switched in. Attached only once the kernel has left a switch out. */
HOOK("tp_btf/sched_exit_tp", on_arrival)
{
	const struct task_struct *running = get_current_task();

	if (state && state->pid != running->pid) {
		set_busy(state, 1);
		if (state->owner)
			switch_to(state, SAME_TASK, 0, running, running);
		set_busy(state, 0);
	}
}

/* Under PREEMPT_RT, the lock around the cgroups' tracepoints turns off neither interrupts nor preemption. */
#define MAY_PREEMPT_MOVER (IS_PREEMPT_RT && HAS_FIELD(struct srcu_ctr, srcu_locks))

/*
 * Attached only under a budget. The kernel's tick is a hard timer, so most of a long turn is read even if its
 * start was not. Other timers mostly wake a task, which ends the turn, and so does any on an idle CPU.
 */
HOOK("tp_btf/hrtimer_expire_entry", on_timer)
{
	if (!read_price || MAY_PREEMPT_MOVER || !state || !state->windows.is_unread || state->is_busy)
		return;
	if (HAS_FIELD(struct hrtimer, is_hard) && !((const struct hrtimer *)args[0])->is_hard)
		return;
	set_busy(state, 1);
	if (state->windows.is_unread && state->owner && state->owner != IDLE && is_worth_reading(state)) {
		charge_and_read(state, get_current_task());
		/* A short rest is mostly the timer's own work. */
		set_weights(&state->windows, 0, DRAWN);
	}
	set_busy(state, 0);
}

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
		switch_to(state, SAME_TASK, 0, running, running);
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

INLINE void flush_history(const struct cpu_state *state, struct history *history, const struct task_struct *running,
			  u64 sibling)
{
	const struct rq *rq = running->se.cfs_rq->rq;
	u64 now = rq->clock;

	if (!state->owner) {
		history->sibling = sibling;
		history->shared_until = now;
		history->started = history->started ?: now;
		begin_turn(history, runner_of(running, owner_of(running, running->pid).id), now);
	}
	charge_sharing(state, history, now);
	if (history->losses.reclaim_since && pause_reclaim(&history->losses, running))
		history->losses.reclaim_since = get_nanoseconds();
	if (cpustat_distance)
		take_samples();
	charge_losses(state, &history->losses, rq);
}

/* These two are apart from flush, which would else hold their stack while it shows the waits. */
GLOBAL int charge_up_to_now(u64 sides, u64 sibling)
{
	const struct task_struct *running = get_current_task();
	struct cpu_state *state = this_cpu();
	struct history *history = counts_waits() ? history_of(get_cpu()) : 0;

	if (!state)
		return 0;
	if (state->owner) {
		correct_missed_switch(state, running);
	} else {
		/* The charge below then only notes where the counters stand. */
		state->cpu = get_cpu();
		turn_to(state, sides);
		state->charged_at = get_nanoseconds();
		for (u32 word = FIRST_GROUP_WORD; word < row_words; word++)
			find_address(word);
	}
	if (history)
		flush_history(state, history, running, sibling);
	charge_and_read(state, running);
	state->pid = running->pid;
	state->tgid = running->tgid;
	return show_totals(state->cpu);
}

GLOBAL int go_on(u64 sides, int turns, int stops)
{
	struct cpu_state *state = this_cpu();

	if (!state)
		return 0;
	if (turns) {
		turn_to(state, sides);
		begin_interval(&state->windows);
	}
	state->owner = 0;
	if (!stops)
		set_owner(state, owner_of(get_current_task(), state->pid));
	return 0;
}

/* Adds a flush that started at `started`, by `run_clock`, and hands the sums to user space. */
GLOBAL int show_overhead(u64 started)
{
	struct cpu_state *state = this_cpu();
	struct tallies *tallies = own_tallies();

	if (!state || !tallies)
		return 0;
	state->run_time += elapsed(started, run_clock(state));
	state->first_runs = FIRST_RUNS;
	state->runs_to_lot = 1;
	tallies->overhead = state->run_time + state->windows.reading_time;
	tallies->switches = state->switches;
	tallies->reading_time = state->windows.reading_time;
	tallies->readings = state->windows.readings;
	tallies->runs = state->runs;
	return 0;
}

/* Also in the Rust code. The last leaves the cgroups' rows for a later flush. */
enum errand { TURN, STOP, ONLY_TOTALS };

/* User space runs this on each CPU, with the sides to turn to, an `errand`, and the history's `sibling`. */
SECTION("raw_tp/flush") int flush(const u64 *args)
{
	struct cpu_state *state = this_cpu();
	int is_finished = 1;
	u64 started;

	if (!state)
		return 0;
	if (state->is_busy)
		return BUSY;
	set_busy(state, 1);
	started = run_clock(state);
	charge_up_to_now(args[0], args[2]);
	state->asleep_at = 0;
	if (args[1] != ONLY_TOTALS) {
		is_finished = !counts_waits() || !state->owner || !show_waits();
		go_on(args[0], is_finished, is_finished && args[1] == STOP);
		note_sleep();
	}
	show_overhead(started);
	set_busy(state, 0);
	return is_finished ? 0 : UNFINISHED;
}

/* User space runs this in its own thread, with a CPU and the side of the shared map. Returns whether it has slept. */
SECTION("raw_tp/pass_over") int pass_over(const u64 *args)
{
	struct cpu_state *state = state_of(args[0]);

	if (!state || !show_if_asleep(state))
		return 0;
	turn_to_shared(state, args[1] & 1);
	return ASLEEP;
}

/* The same with a CPU that has gone offline. */
SECTION("raw_tp/show_last_totals") int show_last_totals(const u64 *args)
{
	return show_totals(args[0]);
}

/* User space runs this in its own thread, before the flushes and the census. */
SECTION("raw_tp/note_reader") int note_reader(const u64 *args)
{
	const struct task_struct *running = get_current_task();

	if (counts_waits()) {
		reader.clock = running->se.cfs_rq->rq->clock;
		reader.process = (u64)running->group_leader;
	}
	return 0;
}

/* User space runs this on one CPU that it has started. */
SECTION("raw_tp/find_blocked") int find_blocked(const u64 *args)
{
	return counts_waits() && take_census() ? UNFINISHED : 0;
}

/* Tells user space what it has found in the kernel. The bits are also in the Rust code. */
SECTION("raw_tp/features") int features(const u64 *args)
{
	enum { WAITS = 1, DELAYED_DEQUEUE = 2, PRESSURE = 4, INTERRUPT_TOTAL = 8, STEAL_TOTAL = 16, RUN_QUEUE = 32 };
	const struct task_struct *running = get_current_task();
	const struct rq *rq;

	if (!can_count_waits())
		return HAS_FIELD(struct sched_entity, cfs_rq) ? RUN_QUEUE : 0;
	/* What the kernel was built with, and has not turned on, stays at 0. */
	rq = running->se.cfs_rq->rq;
	return RUN_QUEUE | WAITS | (DELAYS_DEQUEUE ? DELAYED_DEQUEUE : 0) |
	       (HAS_FIELD(struct task_struct, psi_flags) && running->psi_flags ? PRESSURE : 0) |
	       (interrupt_total(rq) ? INTERRUPT_TOTAL : 0) | (steal_total(rq) ? STEAL_TOTAL : 0);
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
