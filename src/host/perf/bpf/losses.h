// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Measures the parts of a turn that did not go to the task's own work: interrupts, steal and reclaim.
 *
 * The run queue has totals of the first two, where the kernel keeps them. Reclaim is timed by hooks, and
 * so are the handlers on request. These hooks can be preempted, and may then be passed over for a while.
 * Without either, the handlers' time is what the kernel has sampled at its ticks.
 */

/* From a CPU's run queue to its `kernel_cpustat`; 0 if the samples are not wanted. */
const volatile s64 cpustat_distance = 0;

INLINE struct losses *own_losses(void)
{
	struct history *history = history_of(get_cpu());

	return history && history->started ? &history->losses : 0;
}

INLINE u64 interrupt_total(const struct rq *rq)
{
	return HAS_FIELD(struct rq, prev_irq_time) ? rq->prev_irq_time : 0;
}

INLINE u64 steal_total(const struct rq *rq)
{
	return HAS_FIELD(struct rq, prev_steal_time_rq) ? rq->prev_steal_time_rq : 0;
}

/* The samples since the last call are of the running task. */
GLOBAL int take_samples(void)
{
	struct history *history = history_of(get_cpu());
	const struct rq *rq;
	u64 totals[2], address, rise;

	if (!counts_waits() || !history)
		return 0;
	rq = get_current_task()->se.cfs_rq->rq;
	if (interrupt_total(rq))
		return 0;
	address = (u64)rq + cpustat_distance + OFFSET(struct kernel_cpustat, cpustat) + CPUTIME_SOFTIRQ * sizeof(u64);
	if (read_kernel(totals, sizeof totals, (const void *)address))
		return 0;
	rise = totals[0] + totals[1] - history->losses.sampled;
	history->losses.sampled += rise;
	/* In ksoftirqd the handlers are a thread's own work, and interrupt nobody. */
	if (history->runner != KERNEL)
		history->losses.handlers += rise;
	return 0;
}

/*
 * A tick that comes in a handler also adds to the `stime` of the task that has the CPU, even the idle one.
 * So most switches need not read the samples, and yet each goes to the very turn in which it was taken.
 */
INLINE void follow_samples(struct history *history, const struct task_struct *leaving, const struct task_struct *task)
{
	if (leaving->stime != history->system_time)
		take_samples();
	history->system_time = task->stime;
}

/* Adds the time from `since`, unless that is 0, and leaves it at 0. */
INLINE void stop_timing(volatile u64 *since, u64 *total)
{
	/* In this order, a switch that cuts in has its time counted once. */
	u64 now = get_nanoseconds(), start = *since;

	*since = 0;
	if (start && now > start)
		__sync_fetch_and_add(total, now - start);
}

/* Returns whether the task is still in reclaim. If it is not, its hook was passed over. */
INLINE int pause_reclaim(struct losses *losses, const struct task_struct *running)
{
	if (!TASK_BIT(TYPED, running, in_memstall))
		return losses->reclaim_since = 0;
	stop_timing(&losses->reclaim_since, &losses->reclaim);
	return 1;
}

/* Charges the owner. */
INLINE void charge_losses(const struct cpu_state *state, struct losses *losses, const struct rq *rq)
{
	u64 totals[] = { interrupt_total(rq) + losses->handlers, steal_total(rq), losses->reclaim };
	u64 sum = totals[0] + totals[1] + totals[2], *row;

	if (sum == losses->charged_sum || !(row = row_at(state->position)))
		return;
	losses->charged_sum = sum;
	row += (u64)scheduler_word + INTERRUPT_TIME;
#pragma unroll
	for (int kind = 0; kind < 3; kind++) {
		row[kind] += totals[kind] - losses->charged[kind];
		losses->charged[kind] = totals[kind];
	}
}

/* These two see all that PSI calls a stall, such as unpacking a page from zram. Stalls can be nested. */
HOOK("fentry/psi_memstall_enter", on_stall)
{
	struct losses *losses = own_losses();

	if (losses && !TASK_BIT(TYPED, get_current_task(), in_memstall))
		losses->reclaim_since = get_nanoseconds();
}

HOOK("fentry/psi_memstall_leave", after_stall)
{
	struct losses *losses = own_losses();
	u64 is_nested;

	read_kernel(&is_nested, sizeof is_nested, (const void *)args[0]);
	if (losses && !is_nested)
		stop_timing(&losses->reclaim_since, &losses->reclaim);
}

/* Where the kernel lets no program into its functions, these go on the tracepoints of reclaim and compaction. */
HOOK("raw_tp/reclaim_begin", on_reclaim)
{
	struct losses *losses = own_losses();

	if (losses && TASK_BIT(TYPED, get_current_task(), in_memstall))
		losses->reclaim_since = get_nanoseconds();
}

HOOK("raw_tp/reclaim_end", after_reclaim)
{
	struct losses *losses = own_losses();

	if (losses)
		stop_timing(&losses->reclaim_since, &losses->reclaim);
}

HOOK("raw_tp/softirq_entry", on_softirq)
{
	struct losses *losses = own_losses();

	if (losses)
		losses->softirq_since = get_nanoseconds();
}

HOOK("raw_tp/softirq_exit", after_softirq)
{
	struct losses *losses = own_losses();

	if (losses)
		stop_timing(&losses->softirq_since, &losses->handlers);
}

/* One that cuts into a soft interrupt is in that one's time. */
HOOK("raw_tp/irq_entry", on_irq)
{
	struct losses *losses = own_losses();

	if (losses && !losses->softirq_since)
		losses->irq_since = get_nanoseconds();
}

HOOK("raw_tp/irq_exit", after_irq)
{
	struct losses *losses = own_losses();

	if (losses)
		stop_timing(&losses->irq_since, &losses->handlers);
}
