// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/* The shape of a row of counts, each CPU's state, and the ways in which user space is told things. */

/*
 * A row has a cgroup's id and its parent's. Then each group has its enabled time, its running time
 * and a word for each of its counters. The scheduler's words follow, and those of the windows come last.
 * All of these constants are also in the Rust code.
 */
enum { CGROUP_WORD, PARENT_WORD, FIRST_GROUP_WORD };
enum { ENABLED_WORD, RUNNING_WORD, FIRST_COUNTER_WORD };
#define MAX_GROUPS 64
#define MAX_COUNTERS 512
#define SCHEDULER_WORDS 17
#define WINDOW_WORDS 3
#define MAX_ROW_WORDS (FIRST_GROUP_WORD + MAX_GROUPS * FIRST_COUNTER_WORD + MAX_COUNTERS + SCHEDULER_WORDS + WINDOW_WORDS)
/* In place of a cgroup's id. */
#define IDLE ((u64)-1)
#define UNREAD ((u64)-4)

/* Each `const volatile` is set before loading, so that the verifier knows it and drops what is not used. */
const volatile u32 row_words = 0;
const volatile u32 cpu_count = 0;
/* The price of a nanosecond of reading, with so many bits after the point; 0 if every turn is read. */
const volatile u64 read_price = 0;
#define PRICE_POINT 8
const volatile u32 window_word = 0;

/* What belongs to one word of a row. */
struct total {
	u64 last;
	/* Where the kernel keeps the total, if it can be read from there, or else the counter. 0 without one. */
	u64 address;
	/* Of a hardware group's words, at the last reading. */
	u64 rise;
};

/* See windows.h. */
struct windows {
	/* The end of the last reading, or the start of the present turn if that is later. */
	u64 turn_began;
	u32 is_unread;
	/* How many stretches of unread turns have ended. */
	u32 stretches;
	/* With which the present turn goes into the sample, if it is short and if it is long. */
	u32 weights[2];
	/* The sums of all readings. */
	u64 reading_time;
	u64 readings;
	/* When the budget will have earned back all readings, and those of `spare`. */
	u64 paid_until;
	u64 spared_until;
	/* A running mean of those that were timed, times 2^MEAN_POINT, and its price. */
	u64 mean_reading;
	u64 price;
	/* By `work_clock`. The frame has room for so many other windows. */
	u64 window_start;
	u64 frame_end;
	u64 others;
	u64 hash_factor;
};

#define ARRIVAL_ENTRY_BITS 11

/* What each switch needs comes first, so that it lies in few cache lines. */
struct cpu_state {
	/* The cgroup that is charged. 0 while this CPU is stopped. */
	u64 owner;
	u64 earlier_owner;
	/* Of their rows, and of the row for an owner that is in the shared map. */
	u32 position;
	u32 earlier_position;
	u32 spill_position;
	/* The task that was last seen to run here. */
	int pid;
	int tgid;
	u32 cpu;
	u64 charged_at;
	/* 0 only if no task has come from another CPU since the owner was last charged. */
	u64 may_have_migrant;
	/* See overhead.h. */
	u64 switches;
	int runs_to_lot;
	/* Rises at each flush. */
	u32 generation;
	struct windows windows;
	/* A program that an interrupt may have cut into is changing this state. */
	volatile u32 is_busy;
	/* Which of this CPU's two tables is in use, and which of the two shared maps. */
	u16 side;
	u16 shared_side;
	/* See overhead.h. */
	int first_runs;
	u64 run_began;
	u64 run_time;
	u64 runs;
	/* See host.h. */
	u64 rq;
	u64 asleep_at;
	/* A pointer that is read back from here is a plain number to the verifier. */
	volatile u64 address;
	struct total totals[MAX_ROW_WORDS];
	/* See windows.h. */
	u32 arrivals[1 << ARRIVAL_ENTRY_BITS];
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

/* Also in the Rust code. */
struct tallies {
	u64 map_full;
	u64 missed_switches;
	u64 lost_waits;
	u64 evicted_pairs;
	/* These are as of the CPU's last flush. */
	u64 overhead;
	u64 switches;
	u64 reading_time;
	u64 readings;
	u64 runs;
};

struct {
	MAP(PERCPU_ARRAY, u32, struct tallies);
} tallies SECTION(".maps");

INLINE struct tallies *own_tallies(void)
{
	u32 only = 0;

	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return map_lookup(&tallies, &only);
}

#define COUNT(error)                                 \
	do {                                         \
		struct tallies *all = own_tallies(); \
		if (all)                             \
			all->error++;                \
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
