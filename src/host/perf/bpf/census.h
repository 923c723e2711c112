// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Finds the tasks that were blocked before the program was loaded, by one walk through all of them. The
 * kernel's own iterator would show only those of the reader's PID namespace.
 */

struct {
	/* A process, and the node of one of its threads or 0. */
	u64 process;
	u64 thread;
} census;

INLINE int is_linked(u64 node)
{
	return READ(struct list_head, READ(struct list_head, node, next), prev) == node;
}

INLINE void adopt(const struct task_struct *task)
{
	u32 cpu = get_cpu(), state = state_of_task(PLAIN, task);
	struct history *own = history_of(cpu);
	int reason = may_be_blocked(state) ? reason_of(PLAIN, task, state) : NO_REASON;
	const struct history *left = reason ? history_of(READ(struct rq, rq_of(task), cpu)) : 0;
	struct waiter *waiter = left && left->started ? waiter_of(task, FIELD(PLAIN, task, pid), reader.clock) : 0;

	/* One that has run since the start is known already. */
	if (own && waiter && !waiter->blocked_since && FIELD(PLAIN, task, sched_info.last_arrival) < left->started)
		begin_block(own, waiter, cpu, reason, reader.clock);
}

/* Returns whether there are more. */
GLOBAL int adopt_next(void)
{
	u64 head = READ(struct task_struct, census.process, signal) + OFFSET(struct signal_struct, thread_head);

	census.thread = READ(struct list_head, census.thread ?: head, next);
	if (census.thread && census.thread != head) {
		adopt((const struct task_struct *)(census.thread - OFFSET(struct task_struct, thread_node)));
		return 1;
	}
	census.thread = 0;
	census.process = READ(struct task_struct, census.process, tasks.next) - OFFSET(struct task_struct, tasks);
	return census.process != reader.process;
}

/* Returns whether it must be called again. Between two calls, the task at which it stands can end. */
INLINE int take_census(void)
{
	if (!is_linked(census.process + OFFSET(struct task_struct, tasks)))
		census.process = reader.process, census.thread = 0;
	else if (!is_linked(census.thread))
		census.thread = 0;
	for (int step = 0; step < STEPS_AT_ONCE; step++)
		if (!adopt_next())
			return 0;
	return 1;
}
