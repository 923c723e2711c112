// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Gives user space each CPU's own totals, so that the host scope need not interrupt the CPU once more. And
 * tells whether a CPU has slept since its last flush, which then need not be woken at all.
 */

/* From a CPU's run queue to its `kstat`; 0 if every CPU is to be woken. */
const volatile s64 kstat_distance = 0;

/* The header of a CPU's first table has them, in the words of a row's counts. */
INLINE u64 *host_totals(const struct cpu_state *state)
{
	return row_at(2 * state->cpu * table_blocks * BLOCK_WORDS);
}

GLOBAL int show_totals(u32 cpu)
{
	const struct cpu_state *state = state_of(cpu);
	u64 *totals = state ? host_totals(state) : 0;

	for (u64 word = FIRST_GROUP_WORD; totals && word < row_words; word++)
		totals[word] = state->totals[word].last;
	return 0;
}

/* Rises with each switch, each device's interrupt, and the packets and requests that other CPUs hand over. */
INLINE u64 activity(u64 rq)
{
	enum { NET_RX_SOFTIRQ = 3 };
	const struct kernel_stat *stat = (const struct kernel_stat *)(rq + kstat_distance);
	/* The second is BLOCK_SOFTIRQ. */
	u32 soft[2];

	read_kernel(soft, sizeof soft, (const u32 *)&stat->softirqs + NET_RX_SOFTIRQ);
	return 1 + READ(struct rq, rq, nr_switches) + READ(struct kernel_stat, stat, irqs_sum) + soft[0] + soft[1];
}

#define CAN_TELL_SLEEP                                                                               \
	(kstat_distance && HAS_FIELD(struct sched_entity, cfs_rq) && HAS_FIELD(struct kernel_stat, irqs_sum) && \
	 HAS_FIELD(struct kernel_stat, softirqs))

/* At the end of a flush. Tasks that have blocked here gain time while the CPU sleeps. */
GLOBAL int note_sleep(void)
{
	struct cpu_state *state = this_cpu();
	const struct history *history = counts_waits() ? history_of(get_cpu()) : 0;

	if (!state || !CAN_TELL_SLEEP)
		return 0;
	state->address = (u64)get_current_task()->se.cfs_rq->rq;
	state->rq = state->address;
	state->asleep_at = state->owner == IDLE && !(history && history->round.has_waiters) ? activity(state->rq) : 0;
	return 0;
}

/* A throttled task is queued without waking its CPU. */
INLINE int has_slept(const struct cpu_state *state)
{
	u64 queue = state->rq + OFFSET(struct rq, cfs_tasks);

	return state->asleep_at == activity(state->rq) && READ(struct list_head, queue, next) == queue &&
	       !READ(struct rq, state->rq, rt.rt_nr_running);
}

/* Runs on any CPU. If that one has slept, only its clocks have moved, and this shows them. */
INLINE int show_if_asleep(struct cpu_state *state)
{
	u64 *totals = host_totals(state), length = elapsed(state->charged_at, get_nanoseconds());

	if (!CAN_TELL_SLEEP || !totals || !has_slept(state))
		return 0;
	for (u64 index = 0; index < clock_count; index++) {
		u64 word = word_at(clock_words, index);

		if (state->totals[word].address)
			totals[word] = state->totals[word].last + length;
	}
	return has_slept(state);
}
