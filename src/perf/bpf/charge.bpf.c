// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Charges the rise of each CPU's counters to the cgroup that ran there.
 *
 * Each CPU has an owner, the cgroup that was switched in. All three programs run with the CPU to
 * themselves, so a CPU's state needs no lock. Charges go to one of two maps; `flush` turns a CPU to
 * the other, and once all are turned, user space empties the first without a race.
 *
 * After a change, run xtask/build-bpf.
 */
#include "kernel.h"

/* These, and the next three structs, are also in mod.rs. */
#define CHUNK_WIDTH 8
#define CHUNK_SLOTS (CHUNK_WIDTH + 1)
#define MAX_CHUNKS 64
#define MAX_DEPTH 64

/* A chunk is up to CHUNK_WIDTH counters of one group. */
struct key {
	u64 cgroup;
	u32 cpu;
	u32 chunk;
};

struct charge {
	/* In chunk 0, which a cgroup's ancestors have too: the cgroup may be gone by the reading. */
	u64 parent;
	u64 enabled;
	u64 running;
	u64 values[CHUNK_WIDTH];
};

struct mishaps {
	u64 map_full;
	u64 missed_switches;
};

struct cpu_state {
	/* 0 while this CPU is stopped. */
	u64 owner;
	/* The task that was last seen to run here. */
	s64 pid;
	u64 side;
};

/* Set before loading, so that the verifier unrolls the loops and drops what is not used. */
const volatile u32 chunk_count = 0;
const volatile u8 widths[MAX_CHUNKS] = { 0 };
const volatile u32 by_cpu = 0;
const volatile u32 wake_at = 0;
const volatile u32 uses_clocks = 0;

struct {
	u64 entries;
	u64 has_woken;
} filled[2];

struct {
	MAP(ARRAY, u32, struct mishaps);
} mishaps SECTION(".maps");

struct counter_array {
	MAP(PERF_EVENT_ARRAY, u32, u32);
};

/* Holds one array, since the loader would cut a plain one down to a slot for each CPU. */
struct {
	MAP(ARRAY_OF_MAPS, u32, u32);
	struct counter_array *values[];
} counters SECTION(".maps");

struct {
	MAP(PERCPU_ARRAY, u32, struct cpu_state);
} cpu_states SECTION(".maps");

struct {
	MAP(PERCPU_ARRAY, u32, struct charge);
} last_readings SECTION(".maps");

struct {
	MAP(HASH, struct key, struct charge);
} charges0 SECTION(".maps"), charges1 SECTION(".maps");

struct {
	MAP_FIELD(type, RINGBUF);
	MAP_FIELD(max_entries, 4096);
} wakeups SECTION(".maps");

INLINE struct cpu_state *this_cpu(void)
{
	u32 only = 0;

	// cppcheck-suppress returnDanglingLifetime ; it takes the helper for a constructor
	return map_lookup(&cpu_states, &only);
}

#define NOTE(mishap)                                                \
	do {                                                        \
		u32 only = 0;                                       \
		struct mishaps *all = map_lookup(&mishaps, &only);  \
		if (all)                                            \
			__sync_fetch_and_add(&all->mishap, 1);      \
	} while (0)

INLINE struct charge *find(u64 side, const struct key *key)
{
	return side ? map_lookup(&charges1, key) : map_lookup(&charges0, key);
}

INLINE void insert(u64 side, const struct key *key, u64 parent)
{
	struct charge empty = { .parent = parent };

	/* Another CPU may have been quicker, which is as good. */
	if (side ? map_update(&charges1, key, &empty, NOEXIST) : map_update(&charges0, key, &empty, NOEXIST))
		return;
	side &= 1;
	__sync_fetch_and_add(&filled[side].entries, 1);
	if (filled[side].entries >= wake_at && !filled[side].has_woken) {
		filled[side].has_woken = 1;
		ringbuf_output(&wakeups, &side, sizeof side, 0);
	}
}

INLINE struct key key_of(u64 cgroup)
{
	return (struct key){ .cgroup = cgroup, .cpu = by_cpu ? get_cpu() : 0 };
}

INLINE void set_owner(struct cpu_state *state, const struct cgroup *cgroup)
{
	struct key key = key_of(cgroup->kn->id);

	state->owner = key.cgroup;
	for (int depth = 0; depth < MAX_DEPTH; depth++) {
		if (!key.cgroup || find(state->side, &key))
			return;
		/* Above the root, these loads give 0. */
		cgroup = cgroup->self.parent->cgroup;
		u64 parent = cgroup->kn->id;

		insert(state->side, &key, parent);
		if (!find(state->side, &key))
			break;
		key.cgroup = parent;
	}
	NOTE(map_full);
}

/* A total that falls adds nothing. */
INLINE void advance(u64 *last, u64 now, u64 *sum)
{
	s64 rise = now - *last;

	*last = now;
	if (sum && rise > 0)
		__sync_fetch_and_add(sum, rise);
}

INLINE struct charge *owners_charge(const struct cpu_state *state, u32 chunk)
{
	struct key key = key_of(state->owner);
	struct charge *charge;

	if (!state->owner)
		return 0;
	key.chunk = chunk;
	charge = find(state->side, &key);
	if (!charge && chunk) {
		insert(state->side, &key, 0);
		charge = find(state->side, &key);
		if (!charge)
			NOTE(map_full);
	}
	return charge;
}

/*
 * Some stable kernels, Linux 6.12.122 among them, have lost the helper that gives a counter's times.
 * There a chunk's last slot has a clock that runs only while its group does.
 */
INLINE long read_first(void *array, u32 slot, struct perf_reading *into)
{
	if (!uses_clocks)
		return perf_read_with_times(array, slot, into, sizeof *into);
	into->value = perf_read(array, slot);
	into->running = perf_read(array, slot + CHUNK_WIDTH);
	into->enabled = get_nanoseconds();
	if (into->running >= FIRST_ERRNO)
		into->running = into->enabled;
	return into->value >= FIRST_ERRNO;
}

/* Without an owner it only notes where the counters stand. */
INLINE void charge_owner(const struct cpu_state *state)
{
	u32 only = 0, slot = get_cpu() * chunk_count * CHUNK_SLOTS;
	void *array = map_lookup(&counters, &only);

	if (!array)
		return;
	for (u32 chunk = 0; chunk < MAX_CHUNKS && chunk < chunk_count; chunk++, slot += CHUNK_SLOTS) {
		u32 index = chunk;
		struct charge *last = map_lookup(&last_readings, &index), *sum;
		struct perf_reading first;

		/* The read fails for a group that this type of core lacks. */
		if (!last || read_first(array, slot, &first))
			continue;
		sum = owners_charge(state, chunk);
		advance(&last->enabled, first.enabled, sum ? &sum->enabled : 0);
		advance(&last->running, first.running, sum ? &sum->running : 0);
		advance(&last->values[0], first.value, sum ? &sum->values[0] : 0);
		for (u32 n = 1; n < CHUNK_WIDTH && n < widths[chunk]; n++) {
			u64 value = perf_read(array, slot + n);

			if (value < FIRST_ERRNO)
				advance(&last->values[n], value, sum ? &sum->values[n] : 0);
		}
	}
}

/*
 * A kernel may fail to report a switch. Where `running` came in unseen, the time since the last
 * switch that was seen cannot be divided, and goes to the task that is known to have run in it.
 */
INLINE void mend_missed_switch(struct cpu_state *state, const struct task_struct *running)
{
	const struct cgroup *cgroup;

	if (!state->owner || state->pid == running->pid)
		return;
	cgroup = running->cgroups->dfl_cgrp;
	if (state->owner != cgroup->kn->id) {
		NOTE(missed_switches);
		set_owner(state, cgroup);
	}
}

INLINE void hand_over(struct cpu_state *state, const struct task_struct *task)
{
	const struct cgroup *cgroup = task->cgroups->dfl_cgrp;

	state->pid = task->pid;
	if (state->owner && state->owner != cgroup->kn->id) {
		charge_owner(state);
		set_owner(state, cgroup);
	}
}

SECTION("tp_btf/sched_switch") int on_switch(const u64 *args)
{
	struct cpu_state *state = this_cpu();

	if (state) {
		mend_missed_switch(state, (const struct task_struct *)args[1]);
		hand_over(state, (const struct task_struct *)args[2]);
	}
	return 0;
}

/* Runs on the CPU of whoever moved a task, and so catches a task that moves itself. */
SECTION("raw_tp/cgroup_attach_task") int on_move(const u64 *args)
{
	const struct task_struct *mover = get_current_task();
	struct cpu_state *state = this_cpu();

	if (state) {
		/* What a task did before it moved itself must not follow it. */
		if (args[0] != (u64)mover->cgroups->dfl_cgrp)
			mend_missed_switch(state, mover);
		hand_over(state, mover);
	}
	return 0;
}

/* User space runs this on each CPU, with the side to turn to, and whether to stop. */
SECTION("raw_tp/flush") int flush(const u64 *args)
{
	const struct task_struct *running = get_current_task();
	struct cpu_state *state = this_cpu();
	u64 side = args[0] & 1;

	if (!state)
		return 0;
	mend_missed_switch(state, running);
	charge_owner(state);
	filled[side ^ 1].entries = 0;
	filled[side ^ 1].has_woken = 0;
	state->side = side;
	state->owner = 0;
	state->pid = running->pid;
	if (!args[1])
		set_owner(state, running->cgroups->dfl_cgrp);
	return 0;
}

/* The kernel lets only a GPL-compatible program read counters. */
char licence[] SECTION("license") = "GPL";
