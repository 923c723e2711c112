// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/* The shape of a row of counts, each CPU's state, and the ways in which user space is told things. */

/*
 * A row has a cgroup's id and its parent's. Then each group has its enabled time, its running time
 * and a word for each of its counters, and the scheduler's words come last. All of these constants are
 * also in the Rust code.
 */
enum { CGROUP_WORD, PARENT_WORD, FIRST_GROUP_WORD };
enum { ENABLED_WORD, RUNNING_WORD, FIRST_COUNTER_WORD };
#define MAX_GROUPS 64
#define MAX_COUNTERS 512
#define SCHEDULER_WORDS 17
#define MAX_ROW_WORDS (FIRST_GROUP_WORD + MAX_GROUPS * FIRST_COUNTER_WORD + MAX_COUNTERS + SCHEDULER_WORDS)
/* In place of a cgroup's id. */
#define IDLE ((u64)-1)

/* Each `const volatile` is set before loading, so that the verifier knows it and drops what is not used. */
const volatile u32 row_words = 0;
const volatile u32 cpu_count = 0;

/* What belongs to one word of a row. */
struct total {
	u64 last;
	/* Where the kernel keeps the total, for a counter that can be read from there. */
	u64 address;
};

struct cpu_state {
	/* The cgroup that is charged. 0 while this CPU is stopped. */
	u64 owner;
	/* The task that was last seen to run here. */
	int pid;
	int tgid;
	u32 cpu;
	/* A program that an interrupt may have cut into is changing this state. */
	volatile u32 is_busy;
	/* Of the owner's row, and of the row for an owner that is in the shared map. */
	u32 position;
	u32 spill_position;
	/* Which of this CPU's two tables is in use, and which of the two shared maps. */
	u32 side;
	/* Rises at each flush. */
	u32 generation;
	/* A pointer that is read back from here is a plain number to the verifier. */
	volatile u64 address;
	struct total totals[MAX_ROW_WORDS];
};

struct {
	MAP(ARRAY, u32, struct cpu_state);
} cpu_states SECTION(".maps");

/* A CPU above the last one that is counted has none. */
INLINE struct cpu_state *state_of(u32 cpu)
{
	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return map_lookup(&cpu_states, &cpu);
}

INLINE struct cpu_state *this_cpu(void)
{
	return state_of(get_cpu());
}

struct errors {
	u64 map_full;
	u64 missed_switches;
	u64 lost_waits;
	u64 evicted_pairs;
};

struct {
	MAP(PERCPU_ARRAY, u32, struct errors);
} errors SECTION(".maps");

#define COUNT(error)                                             \
	do {                                                     \
		u32 only = 0;                                    \
		struct errors *all = map_lookup(&errors, &only); \
		if (all)                                         \
			all->error++;                            \
	} while (0)

/* A new cgroup. */
struct notice {
	u64 id;
	u64 parent;
	char name[256];
};

#define NOTICE_RING_BYTES (256 << 10)

struct {
	MAP_FIELD(type, RINGBUF);
	MAP_FIELD(max_entries, NOTICE_RING_BYTES);
} notices SECTION(".maps");

/* What user space must see to at once. Also in the Rust code. */
enum alert { MAP_HALF_FULL, TASK_MOVED, SWITCH_MISSED };

/* It is shorter than any notice. */
INLINE void alert(enum alert what, u32 cpu)
{
	u32 words[] = { what, cpu };

	ringbuf_output(&notices, words, sizeof words, FORCE_WAKEUP);
}
