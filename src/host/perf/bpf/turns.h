// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/* Remembers who has had each CPU lately, and for how long a core's two threads have run at once. */

/* The scheduler's words in a row. Also in the Rust code. */
enum {
	WAIT, WAIT_SELF, WAIT_OTHERS, WAIT_THROTTLED, IO_WAIT, MEMORY_WAIT, KERNEL_WAIT,
	SMT_SHARED, INTERRUPT_TIME, STEAL_TIME, RECLAIM_TIME, LATENCY_SUM, FIRST_BUCKET,
	/* Those that a task gains while it has no CPU. */
	PARTS = SMT_SHARED
};
/* Where they start in a row; 0 if none is counted. */
const volatile u32 scheduler_word = 0;
/* What is counted beside the waits for a CPU. */
const volatile u32 counts_blocks = 0;
const volatile u32 counts_lost_time = 0;
const volatile u32 counts_latency = 0;

#define TURNS 64
/* In place of a cgroup's id, for a kernel thread in the root cgroup. */
#define KERNEL ((u64)-3)
#define ROOT_CGROUP 1
#define PF_KTHREAD 0x00200000

/* It lasts until the next begins. All times here are of the run queue's clock. */
struct turn {
	u64 runner;
	u64 since;
};

/* A wait on its way through divide_among_turns. It fills a cache line. */
struct division {
	u64 from;
	u64 until;
	/* Where it was throttled; 0 if it was not. */
	u64 gap_start;
	u64 gap_end;
	u64 scale;
	u64 cgroup;
	/* The results. */
	u64 behind_self;
	u64 behind_others;
};

/* Running totals of what a CPU's turns have lost. Each is written only on that CPU. */
struct losses {
	/* The start of the running task's reclaim, and of each kind of handler; 0 outside them. */
	volatile u64 reclaim_since;
	volatile u64 softirq_since;
	volatile u64 irq_since;
	u64 reclaim;
	u64 handlers;
	/* The kernel's total of the ticks that came in a handler, when it was last read. */
	u64 sampled;
	/* As far as they have been charged: the sum, and INTERRUPT_TIME, STEAL_TIME and RECLAIM_TIME. */
	u64 charged_sum;
	u64 charged[3];
};

/* A reading's way through the tasks that may be waiting for one CPU. */
struct round {
	u64 rq;
	u64 now;
	u32 steps;
	/* The next waiter whose mark is looked at; after those, the list that is walked and the node in it. */
	u32 waiter;
	u64 list;
	u64 node;
	/* What the last task has gained. If it is queued, also its waiter and the start of what is left to divide. */
	u16 queued;
	/* Some task stays marked. */
	u16 has_waiters;
	u64 queued_since;
	u64 parts[PARTS];
};

#define MAX_WAITERS (1 << 16)

/* The run queue's lock guards the turns, and the first division. */
struct history {
	/* Of the latest turn, whose number is `latest`. */
	u64 runner;
	u64 latest;
	/* 0 for a CPU that is not counted. */
	u64 started;
	/* One more than the number of the core's other thread, or 0. */
	u64 sibling;
	/* Whichever thread ends a stretch of sharing adds it to its own `shared`. */
	u64 shared;
	u64 shared_until;
	/* Both threads' sum, as far as it has been charged. */
	u64 shared_charged;
	/* The running task's `stime` as it came. */
	u64 system_time;
	/* By `enum pointer`, since a reading has one of its own. */
	struct division divisions[2];
	struct turn turns[TURNS];
	struct losses losses;
	struct round round;
	/* A bit for each waiter that has left this CPU, and waits where no run queue lists it. */
	u64 marks[MAX_WAITERS / 64];
};

_Static_assert(sizeof(struct history) == 9600, "it is whole cache lines, and its size is also in the Rust code");

struct {
	MAP(ARRAY, u32, struct history);
} histories SECTION(".maps");

INLINE struct history *history_of(u32 cpu)
{
	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return map_lookup(&histories, &cpu);
}

/* The verifier drops all that this guards on a kernel that lacks a field. */
INLINE int can_count_waits(void)
{
	return HAS_FIELD(struct task_struct, sched_info) && HAS_FIELD(struct sched_entity, cfs_rq) &&
	       (!HAS_FIELD(struct cfs_rq, throttle_count) || HAS_FIELD(struct cfs_rq, throttled_clock_pelt_time));
}

/* An older kernel also verifies the global functions that nothing calls, so each of those asks this. */
INLINE int counts_waits(void)
{
	return scheduler_word && can_count_waits();
}

/* The last switch that a CPU reports before it goes offline is to its stopper, so that one counts as idle. */
INLINE u64 runner_of(const struct task_struct *task, u64 owner)
{
	if (owner != ROOT_CGROUP || !(task->flags & PF_KTHREAD))
		return owner;
	return task == task->se.cfs_rq->rq->stop ? IDLE : KERNEL;
}

/* Charges the owner for the time up to `now` in which another cgroup ran on the other thread. */
INLINE void charge_sharing(const struct cpu_state *state, struct history *own, u64 now)
{
	const struct history *other = own->sibling ? history_of(own->sibling - 1) : 0;
	u64 *row = other ? row_at(state->position) : 0, since, sum;

	if (!row)
		return;
	since = MAX(own->shared_until, other->shared_until);
	if (other->started && own->runner != other->runner && own->runner != IDLE && other->runner != IDLE && now > since)
		own->shared += now - since;
	own->shared_until = now;
	sum = own->shared + other->shared;
	row[(u64)scheduler_word + SMT_SHARED] += sum - own->shared_charged;
	own->shared_charged = sum;
}

INLINE void begin_turn(struct history *history, u64 runner, u64 now)
{
	history->runner = runner;
	history->turns[++history->latest % TURNS] = (struct turn){ runner, now };
}

/* For a turn whose start the kernel has not reported. */
INLINE void correct_turn(struct history *history, u64 runner)
{
	history->runner = history->turns[history->latest % TURNS].runner = runner;
}
