// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Measures the CPU time that the hooks take. Timing each run would add a third to that, so on a busy CPU
 * one run is drawn by lot to stand for many. The readings of hardware counters are summed apart.
 */

/* After each flush, so many runs are all timed. */
#define FIRST_RUNS 512
#define ONE_IN 64
/* Longer than any run without its readings. The rest was an interrupt's or a hypervisor's. */
#define LONGEST_RUN 50000

/* A clock that stands still during the readings. */
INLINE u64 run_clock(const struct cpu_state *state)
{
	return get_nanoseconds() - state->windows.reading_time;
}

/*
 * User space adds the kernel's way to each of the `runs`. The time has one reading of the clock in it. That is
 * left in, since it has none of what a hook does to the caches and the pipeline of the code that follows.
 */
GLOBAL int end_run(void)
{
	struct cpu_state *state = this_cpu();
	u64 took, weight = ONE_IN;

	if (!state)
		return 0;
	took = elapsed(state->run_began, run_clock(state));
	if (state->first_runs > 0) {
		state->first_runs--;
		weight = 1;
	}
	state->run_time += weight * MIN(took, LONGEST_RUN);
	state->runs += weight;
	state->runs_to_lot = state->first_runs > 0 ? 1 : 1 + get_random() % (2 * ONE_IN - 1);
	return 0;
}

/*
 * Defines a program whose time is measured. A CPU above the last one that is counted has no `state`. The start
 * is not kept in a variable, for which the verifier would go through the program twice.
 */
#define HOOK(section, name)                                                \
	INLINE void name##_work(const u64 *args, struct cpu_state *state); \
	SECTION(section) int name(const u64 *args)                         \
	{                                                                  \
		struct cpu_state *state = this_cpu();                      \
                                                                           \
		if (state && --state->runs_to_lot <= 0)                    \
			state->run_began = run_clock(state);               \
		name##_work(args, state);                                  \
		BARRIER();                                                 \
		if (state && state->runs_to_lot <= 0)                      \
			end_run();                                         \
		return 0;                                                  \
	}                                                                  \
	INLINE void name##_work(const u64 *args, struct cpu_state *state)
