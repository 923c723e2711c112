// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/* What the program needs of the kernel's interface. With no system header, one object serves all. */

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long s64;

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
/* The verifier checks such a function once, and not at each call. It takes and returns only numbers. */
#define GLOBAL __attribute__((noinline))

#define MIN(a, b) ({ u64 x = a, y = b; x < y ? x : y; })
#define MAX(a, b) ({ u64 x = a, y = b; x > y ? x : y; })

#define MILLISECOND 1000000

/* A map is declared through the types of a struct's fields. The loader sets the real sizes. */
#define MAP_FIELD(name, number) int (*name)[number]
#define MAP(kind, key_type, value_type)          \
	MAP_FIELD(type, kind);                   \
	MAP_FIELD(max_entries, 1);               \
	MAP_FIELD(key_size, sizeof(key_type));   \
	MAP_FIELD(value_size, sizeof(value_type))

enum { HASH = 1, ARRAY = 2, PERF_EVENT_ARRAY = 4, PERCPU_ARRAY = 6, LRU_HASH = 9, ARRAY_OF_MAPS = 12, RINGBUF = 27 };
enum { MMAPABLE = 1 << 10 };
enum { NOEXIST = 1 };
enum { NO_WAKEUP = 1, FORCE_WAKEUP = 2 };
enum { UNREAD_BYTES = 0 };
#define FIRST_ERRNO ((u64)-4095)

struct perf_reading {
	u64 value;
	u64 enabled;
	u64 running;
};

/* The loader finds these fields' offsets in the running kernel's BTF. */
#define RELOCATED __attribute__((preserve_access_index))

struct kernfs_node {
	u64 id;
	const char *name;
} RELOCATED;

struct cgroup_root {
	int hierarchy_id;
} RELOCATED;

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
} RELOCATED;

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
	struct cgroup_root *root;
	int level;
	/* A kernel has one of these. */
	struct cgroup *ancestors[0];
	u64 ancestor_ids[0];
} RELOCATED;

struct css_set {
	struct cgroup *dfl_cgrp;
} RELOCATED;

struct list_head {
	struct list_head *next;
	struct list_head *prev;
} RELOCATED;

struct rt_prio_array {
	/* One for each priority. */
	struct list_head queue[1];
} RELOCATED;

struct rt_rq {
	struct rt_prio_array active;
	u32 rt_nr_running;
} RELOCATED;

struct rq {
	u32 cpu;
	u64 nr_switches;
	u64 clock;
	u64 clock_pelt;
	u64 lost_idle_time;
	u64 prev_irq_time;
	u64 prev_steal_time_rq;
	struct task_struct *stop;
	struct list_head cfs_tasks;
	struct rt_rq rt;
} RELOCATED;

struct cfs_rq {
	struct rq *rq;
	u32 throttle_count;
	u64 throttled_clock_pelt;
	u64 throttled_clock_pelt_time;
	u64 throttled_clock_self;
	u64 throttled_clock_self_time;
} RELOCATED;

struct sched_entity {
	struct cfs_rq *cfs_rq;
	u8 sched_delayed;
	struct list_head group_node;
} RELOCATED;

struct sched_rt_entity {
	struct list_head run_list;
} RELOCATED;

struct signal_struct {
	struct list_head thread_head;
} RELOCATED;

/* Places in `cpustat`. */
enum { CPUTIME_SOFTIRQ = 3, CPUTIME_IRQ };

struct kernel_cpustat {
	u64 cpustat[1];
} RELOCATED;

struct hrtimer {
	u8 is_hard;
} RELOCATED;

struct kernel_stat {
	u64 irqs_sum;
	u32 softirqs[1];
} RELOCATED;

struct sched_info {
	u64 pcount;
	u64 run_delay;
	u64 last_arrival;
	u64 last_queued;
} RELOCATED;

/* A value of `on_rq`. */
enum { MIGRATING = 2 };

struct task_struct {
	int pid;
	int tgid;
	int prio;
	int normal_prio;
	/* One byte on new kernels. The loader resizes only what is unsigned. */
	u32 on_rq;
	u32 flags;
	/* A kernel has one of these. */
	u32 __state;
	long state;
	u32 in_iowait : 1;
	u32 in_memstall : 1;
	u32 frozen : 1;
	u32 sched_migrated : 1;
	u32 psi_flags;
	u64 stime;
	/* Since Linux 5.15, as is `registers_of`. */
	void *bpf_ctx;
	_Bool throttled;
	struct sched_entity se;
	struct sched_rt_entity rt;
	struct sched_info sched_info;
	struct css_set *cgroups;
	struct task_struct *group_leader;
	struct signal_struct *signal;
	struct list_head tasks;
	struct list_head thread_node;
} RELOCATED;

/* The number of the system call: the first on x86-64, and the second on Arm. */
struct pt_regs {
	u64 orig_ax;
	int syscallno;
} RELOCATED;

struct bpf_array {
	void *ptrs[0];
} RELOCATED;

struct bpf_event_entry {
	struct perf_event *event;
} RELOCATED;

struct perf_event {
	struct {
		u64 value;
	} count;
	int oncpu;
} RELOCATED;

/* Only a kernel with PREEMPT_RT has this field. */
struct spinlock {
	struct rt_mutex_base {
		void *owner;
	} lock;
} RELOCATED;

/* Since Linux 6.15. Tracepoints that leave preemption on build on it. */
struct srcu_ctr {
	struct {
		s64 counter;
	} srcu_locks;
} RELOCATED;

#define OFFSET(type, field) __builtin_preserve_field_info(((type *)0)->field, 0)
#define HAS_FIELD(type, field) __builtin_preserve_field_info(((type *)0)->field, 2)
#define SHIFT_TO_TOP(type, field) __builtin_preserve_field_info(((type *)0)->field, 4)

#define IS_PREEMPT_RT HAS_FIELD(struct spinlock, lock)

/* Helpers, by their numbers. */
static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static long (*const map_update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static u64 (*const get_nanoseconds)(void) = (void *)5;
static u32 (*const get_random)(void) = (void *)7;
static u32 (*const get_cpu)(void) = (void *)8;
static u64 (*const perf_read)(void *map, u64 index) = (void *)22;
static long (*const perf_read_with_times)(void *map, u64 index, struct perf_reading *into, u32 size) = (void *)55;
static long (*const read_kernel)(void *into, u32 size, const void *from) = (void *)113;
static long (*const read_string)(void *into, u32 size, const void *from) = (void *)115;
static long (*const ringbuf_output)(void *map, const void *data, u64 size, u64 flags) = (void *)130;
static u64 (*const ringbuf_query)(void *map, u64 what) = (void *)134;
static const struct task_struct *(*const get_current_task)(void) = (void *)158;
static const struct pt_regs *(*const registers_of)(const struct task_struct *task) = (void *)175;

/* Reads a field of the kernel's struct at a plain address. A bad address gives 0. */
#define READ(type, address, field)                                                         \
	({                                                                                 \
		u64 value = 0;                                                             \
		read_kernel(&value, sizeof(((type *)0)->field), &((type *)(address))->field); \
		value;                                                                     \
	})

/*
 * A pointer that the kernel has handed over is TYPED, and can be followed. One that was taken out of a list
 * or a map is PLAIN. Code that serves both is inlined, with this as a constant.
 */
enum pointer { TYPED, PLAIN };

#define FIELD(kind, pointer, field) \
	((kind) == PLAIN ? (typeof((pointer)->field))READ(typeof(*(pointer)), pointer, field) : (pointer)->field)

/* A one-bit field, or 0 where the kernel lacks it. */
#define TASK_BIT(kind, task, field)                                                                  \
	({                                                                                           \
		u32 bits = 0;                                                                        \
		u64 top = 0;                                                                         \
		if (HAS_FIELD(struct task_struct, field)) {                                          \
			const u32 *at = (const u32 *)((const char *)(task) + OFFSET(struct task_struct, field)); \
			if ((kind) == PLAIN)                                                         \
				read_kernel(&bits, sizeof bits, at);                                 \
			else                                                                         \
				bits = *(const volatile u32 *)at;                                    \
			top = (u64)bits << SHIFT_TO_TOP(struct task_struct, field);                  \
		}                                                                                    \
		top >> 63;                                                                           \
	})

/* The clock can step back by a little when the kernel adjusts it. */
INLINE u64 elapsed(u64 since, u64 now)
{
	return now > since ? now - since : 0;
}

#define BARRIER() asm volatile("" ::: "memory")
