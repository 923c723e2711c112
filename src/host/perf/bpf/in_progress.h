// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Gives a reading the waits that have not ended, at a cost that follows only their number.
 *
 * Each CPU goes through the waiters that it has marked, and then through its run queue's own lists. What it
 * counts of a task it notes in `shown_until`, and the wait's end counts only the rest. It holds no lock, so
 * another CPU may take the task meanwhile. That mostly loses a stretch. Only within a few instructions of
 * the noting can both count one.
 */

#define REALTIME_LISTS (LOWEST_REALTIME_PRIORITY + 1)
#define FAIR_LIST REALTIME_LISTS
/* Interrupts are off for so many steps at a time, and a round ends after the second number. */
#define STEPS_AT_ONCE 256
#define MOST_STEPS (4 * MAX_WAITERS)

/* Of the thread that reads. An idle CPU's own clock stands still. */
struct {
	u64 clock;
	u64 process;
} reader;

INLINE u64 rq_of(const struct task_struct *task)
{
	return READ(struct cfs_rq, FIELD(PLAIN, task, se.cfs_rq), rq);
}

INLINE u64 cgroup_of(const struct task_struct *task)
{
	return READ(struct css_set, FIELD(PLAIN, task, cgroups), dfl_cgrp);
}

/* Apart from show_waiter, since the stack has no room for both. */
GLOBAL int show_queued(void)
{
	const struct cpu_state *state = this_cpu();
	struct history *history = state ? history_of(state->cpu) : 0;
	struct waiter *waiter = history ? waiter_at(history->round.queued) : 0;
	const struct task_struct *task;
	const struct cfs_rq *queue;
	u64 now, from, began = 0;
	struct wait wait;

	if (!counts_waits() || !waiter)
		return 0;
	from = history->round.queued_since;
	history->round.queued_since = 0;
	task = (const struct task_struct *)waiter->task;
	queue = FIELD(PLAIN, task, se.cfs_rq);
	now = history->round.now;
	wait = (struct wait){ task, state->owner, elapsed(from, now), now, state->cpu, table_of(state),
			      by_cpu ? state->cpu : 0 };
	if (is_throttled(PLAIN, queue) && may_be_throttled(PLAIN, task)) {
		began = throttled_since(queue, now);
		cut_off_throttling(&wait, began, history->round.parts);
	}
	if (wait.length)
		divide(PLAIN, &wait, history, waiter, history->round.parts);
	if (began)
		note_throttling(PLAIN, queue, began);
	return 0;
}

/* Makes the task's cgroup the owner, and adds to the round's parts. Returns whether it should stay marked. */
GLOBAL int show_waiter(u32 number)
{
	struct cpu_state *state = this_cpu();
	struct history *history = state ? history_of(state->cpu) : 0;
	struct waiter *waiter = waiter_at(number);
	const struct task_struct *task = waiter ? (const struct task_struct *)waiter->task : 0;
	u64 now, queued, from, shown, blocked, *parts;
	u32 task_state, arrivals, known_arrivals;
	int is_queued;

	if (!counts_waits() || !history || !task || FIELD(PLAIN, task, pid) == state->pid)
		return 0;
	now = history->round.now;
	parts = history->round.parts;
	state->address = cgroup_of(task);
	state->owner = id_of(state->address);
	task_state = state_of_task(PLAIN, task);
	queued = FIELD(PLAIN, task, sched_info.last_queued);
	arrivals = FIELD(PLAIN, task, sched_info.pcount);
	is_queued = !task_state && queued && rq_of(task) == history->round.rq;

	known_arrivals = waiter->arrivals;
	blocked = waiter->blocked_since;
	shown = waiter->shown_until;
	from = now > queued ? now - queued : 0;
	if (shown >= now || (!is_queued && (!blocked || waiter->blocked_on != state->cpu)))
		return blocked || is_queued;
	if (arrivals != known_arrivals) {
		add_unseen(waiter, shown, history->started, parts);
		waiter->shown_until = shown = MAX(shown, FIELD(PLAIN, task, sched_info.last_arrival));
		blocked = 0;
	} else if (is_queued) {
		from = with_rise(PLAIN, task, from, FIELD(PLAIN, task, sched_info.run_delay) - waiter->run_delay, now);
	}
	/* One that has been woken is left to the CPU that it is queued on. */
	if (!is_queued && (!blocked || !task_state))
		return 0;

	/* Atomic, so that other CPUs see it before the task is looked at again. */
	__sync_fetch_and_add(&waiter->shown_until, now - shown);
	if (waiter->arrivals != known_arrivals || (blocked && waiter->blocked_since != blocked) ||
	    (is_queued && FIELD(PLAIN, task, sched_info.last_queued) != queued)) {
		COUNT(lost_waits);
		return 1;
	}
	from = is_queued ? MAX(now - from, history->started) : now;
	if (blocked && !(task_state & FROZEN))
		add_block(waiter, MAX(blocked, shown), from, parts);
	if (waiter->is_carrying)
		move_parts(waiter->parts, parts);
	history->round.queued = number;
	history->round.queued_since = is_queued ? MAX(from, shown) : 0;
	return !is_queued || is_set_aside(PLAIN, task);
}

GLOBAL int charge_shown(void)
{
	const struct cpu_state *state = this_cpu();
	struct history *history = state ? history_of(state->cpu) : 0;
	u64 *parts, *row;

	if (!history || !counts_waits())
		return 0;
	parts = history->round.parts;
	if (!(parts[WAIT] | parts[IO_WAIT] | parts[MEMORY_WAIT] | parts[KERNEL_WAIT]))
		return 0;
	place_owner();
	row = row_at(state->position);
	if (row)
		move_parts(parts, row + scheduler_word);
	spill_owner(state);
	return 0;
}

/* Most are 0, and are passed over a cache line, a word or a byte at a time. */
INLINE void visit_next_mark(struct history *history)
{
	u64 number = history->round.waiter % MAX_WAITERS, any = 0;
	u64 *line = &history->marks[number / 512 * 8], *word = &history->marks[number / 64], bits = *word >> number % 64;

#pragma unroll
	for (int index = 0; index < 8; index++)
		any |= line[index];
	history->round.waiter = (number | (!any ? 511 : !bits ? 63 : !(u8)bits ? 7 : 0)) + 1;
	if (!(bits & 1))
		return;
	if (show_waiter(number))
		history->round.has_waiters = 1;
	else
		*word &= ~(1ULL << number % 64);
}

/* A task that is taken away meanwhile leads out of the list, which ends the walk. */
INLINE void visit_next_queued(struct round *round)
{
	int is_fair = round->list == FAIR_LIST;
	u64 head = round->rq + (is_fair ? OFFSET(struct rq, cfs_tasks) :
					  OFFSET(struct rq, rt.active.queue) + round->list * 2 * sizeof(u64));
	u64 node = READ(struct list_head, round->node ?: head, prev);
	u64 address = node - (is_fair ? OFFSET(struct task_struct, se.group_node) : OFFSET(struct task_struct, rt.run_list));
	const struct task_struct *task = (const struct task_struct *)address;

	if (node == head || node == round->node || rq_of(task) != round->rq) {
		round->list++;
		round->node = 0;
		return;
	}
	round->node = node;
	if (FIELD(PLAIN, task, sched_info.last_queued)) {
		const struct waiter *waiter = waiter_of(task, FIELD(PLAIN, task, pid), round->now);

		if (waiter)
			show_waiter(waiter->number);
	}
}

INLINE void begin_round(struct round *round)
{
	const struct rq *rq = get_current_task()->se.cfs_rq->rq;

	round->rq = (u64)rq;
	round->now = MAX(rq->clock, reader.clock);
	round->list = rq->rt.rt_nr_running ? 0 : FAIR_LIST;
	round->node = round->waiter = round->has_waiters = 0;
}

/* Returns whether the round goes on. */
GLOBAL int show_next(void)
{
	struct history *history = history_of(get_cpu());

	if (!counts_waits() || !history)
		return 0;
	if (!history->round.steps++)
		begin_round(&history->round);
	if (history->round.list > FAIR_LIST || history->round.steps > MOST_STEPS)
		return history->round.steps = 0;
	if (history->round.waiter <= last_waiter)
		visit_next_mark(history);
	else
		visit_next_queued(&history->round);
	if (history->round.queued_since)
		show_queued();
	charge_shown();
	return 1;
}

/* It changes the owner. Returns whether it must be called again. */
INLINE int show_waits(void)
{
	for (int step = 0; step < STEPS_AT_ONCE; step++)
		if (!show_next())
			return 0;
	return 1;
}
