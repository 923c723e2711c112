// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
/*
 * Keeps the time that a CPU spends on reading hardware counters within the budget.
 *
 * Each reading has a price: the time in which the budget earns it back. While the CPU has
 * credit, every turn is read. In debt, its time is cut into frames, and in each only the turns are read
 * that begin in one window, which is drawn by lot. A frame is the longer, the greater the debt.
 *
 * What the counters gain between the windows goes to UNREAD_ROW, and each owner's row has its time in
 * there. The turns that were read are kept once more as a sample, by which user space divides that row.
 * Short and long turns do different work, and so have a sample each.
 */

/* The words of a row from `window_word` on, in an owner's row and in a sample's. Also in the Rust code. */
enum { UNREAD_SHORT_WORD, UNREAD_LONG_WORD };
enum { SAMPLED_TIME_WORD, SAMPLED_WEIGHT_WORD, SAMPLED_TURNS_WORD };
/* A sample has the id of its owner with one of these bits turned over, which no cgroup's id reaches. */
#define SHORT_SAMPLE (1ULL << 62)
#define LONG_SAMPLE (1ULL << 61)

/* Also the least length of a long turn. */
#define WINDOW 50000
/* So much of the budget can be saved up for a burst. */
#define CREDIT (100 * MILLISECOND)
/* A frame pays back this part of the debt. With more, the frames' lengths would swing. */
#define FRAMES_TO_PAY 8
/* A turn that is drawn by lot says far more of the unread ones than one that was read for being rare. */
#define DRAWN 16
/* Longer than any reading. The rest was an interrupt's or a hypervisor's. */
#define LONGEST_READING 200000
#define MEAN_POINT 3
/* An owner that comes no more than once in so many prices is quiet, and is read outside the windows too. */
#define QUIET_PRICES 4
/* Its entry in `arrivals` is a running mean of when it came, which lags behind by so many of its pauses. */
#define PAUSES 4
/* Those times are in steps of 2^ARRIVAL_BITS nanoseconds, and the longest lag is about 4 s. */
#define ARRIVAL_BITS 10
#define LONGEST_LAG (1 << 22)

/* A clock that stands still during the readings, so that a window holds as much work as any other. */
INLINE u64 work_clock(const struct windows *windows)
{
	return windows->turn_began - windows->reading_time;
}

INLINE void set_weights(struct windows *windows, u32 if_short, u32 if_long)
{
	windows->weights[0] = if_short;
	windows->weights[1] = if_long;
}

INLINE u64 with_credit(u64 paid_until, u64 now)
{
	return paid_until + CREDIT > now ? paid_until : now - CREDIT;
}

GLOBAL int read_hardware(u32 position)
{
	struct cpu_state *state = this_cpu();
	u64 *row = row_at(position);

	if (state && row)
		add_hardware_counts(state, row);
	return 0;
}

/* Adds the rises of the last reading. */
GLOBAL int add_sample(u64 id, u64 weight, u64 length)
{
	const struct cpu_state *state = read_price ? this_cpu() : 0;
	u32 position = state ? find_row(id) ?: add_row(id, 0) : 0;
	int spills = position && position == state->spill_position;
	u64 *row;

	if (spills)
		position = position_of(state, SAMPLE_SPILL_ROW);
	row = position ? row_at(position) : 0;
	if (!row)
		return 0;
	for (u64 group = 0; group < group_count; group++) {
		u64 word = first_words[group], end = word + FIRST_COUNTER_WORD + widths[group];

		for (; word < end; word++)
			row[word] += weight * state->totals[word].rise;
	}
	row += (u64)window_word;
	row[SAMPLED_TIME_WORD] += weight * length;
	row[SAMPLED_WEIGHT_WORD] += weight;
	row[SAMPLED_TURNS_WORD]++;
	if (!spills)
		return 0;
	spill(id, position);
	/* That is much work, which must not pass for the next turn's. */
	return read_hardware(position_of(state, UNREAD_ROW));
}

/* Outside the frames, the readings in a timed run stand for the others. */
INLINE int times_reading(const struct cpu_state *state)
{
	return state->runs_to_lot <= 0 || (read_price && work_clock(&state->windows) < state->windows.frame_end);
}

/* Returns how long it took. One reading that was held up moves the mean by little. */
GLOBAL int time_reading(u64 owner, u64 began)
{
	struct cpu_state *state = group_count ? this_cpu() : 0;
	struct windows *windows;
	u64 length, took, mean;
	u32 weight;

	if (!state)
		return 0;
	windows = &state->windows;
	length = elapsed(windows->turn_began, began);
	weight = length < WINDOW ? windows->weights[0] : windows->weights[1];
	if (read_price && weight)
		add_sample(owner ^ (length < WINDOW ? SHORT_SAMPLE : LONG_SAMPLE), weight, length);
	took = MIN(elapsed(began, get_nanoseconds()), LONGEST_READING);
	mean = windows->mean_reading ?: took << MEAN_POINT;
	windows->mean_reading = mean - (mean >> MEAN_POINT) + MIN(took, 2 * mean >> MEAN_POINT);
	windows->price = windows->mean_reading * read_price >> (MEAN_POINT + PRICE_POINT);
	return took;
}

/* For a reading that started at `began`, and whose rises were those of `owner`. */
INLINE void finish_reading(struct cpu_state *state, u64 owner, u64 began, int is_timed)
{
	struct windows *windows = &state->windows;
	u64 took = is_timed ? (u32)time_reading(owner, began) : windows->mean_reading >> MEAN_POINT;

	windows->turn_began = began + took;
	windows->reading_time += took;
	windows->readings++;
	if (read_price)
		windows->paid_until = with_credit(windows->paid_until, began) + (took * read_price >> PRICE_POINT);
}

/*
 * Ends a stretch of unread turns. Now and then it reads twice, since each sampled turn holds one reading,
 * and user space must know what that adds to the counts.
 */
GLOBAL int begin_reading(u64 now)
{
	struct cpu_state *state = read_price ? this_cpu() : 0;
	u32 position;

	if (!state)
		return 0;
	position = position_of(state, UNREAD_ROW);
	state->windows.is_unread = 0;
	set_weights(&state->windows, 0, 0);
	read_hardware(position);
	finish_reading(state, UNREAD, now, 1);
	if (state->windows.stretches++ % 8)
		return 0;
	now = get_nanoseconds();
	set_weights(&state->windows, 1, 0);
	read_hardware(position);
	finish_reading(state, UNREAD, now, 1);
	set_weights(&state->windows, 0, 0);
	return 0;
}

/*
 * Whether a turn is read outside the windows. Such turns may have half of the budget.
 * The more of that is spent, the longer are the pauses that it takes, so the quietest are the last to lose.
 */
GLOBAL int spare(u64 lag, u64 now)
{
	struct cpu_state *state = read_price ? this_cpu() : 0;
	struct windows *windows;
	u64 doublings, readings;

	if (!state)
		return 0;
	windows = &state->windows;
	doublings = elapsed(now, windows->spared_until) / (CREDIT / 8);
	if (doublings > 16 || lag >> doublings < windows->price * QUIET_PRICES * PAUSES)
		return 0;
	readings = windows->is_unread ? 2 : 1;
	windows->spared_until = with_credit(windows->spared_until, now) + 2 * readings * windows->price;
	return 1;
}

/* Each turn of the frame has the same chance, whatever the work and the kernel's rotation do. */
INLINE void begin_frame(struct windows *windows, u64 others)
{
	u64 clock = work_clock(windows);

	windows->others = others;
	windows->window_start = clock + get_random() % (others + 1) * WINDOW;
	windows->frame_end = clock + (others + 1) * WINDOW;
}

/* Returns the lag. Owners that share an entry seem busier than they are, but only until the next flush. */
INLINE u64 note_arrival(struct cpu_state *state, u64 now)
{
	u32 *mean = &state->arrivals[state->owner * state->windows.hash_factor >> (64 - ARRIVAL_ENTRY_BITS)];
	u32 step = now >> ARRIVAL_BITS;
	u64 lag = MIN((u32)(step - *mean), LONGEST_LAG);

	*mean = step - lag + lag / PAUSES;
	return lag << ARRIVAL_BITS;
}

/* Decides whether the turn that the owner begins is read. */
INLINE void plan_turn(struct cpu_state *state)
{
	struct windows *windows = &state->windows;
	u64 now = windows->turn_began, lag;
	int is_quiet;

	if (work_clock(windows) >= windows->frame_end) {
		u64 others = elapsed(now, windows->paid_until) / (FRAMES_TO_PAY * WINDOW);

		if (!others && !windows->is_unread) {
			set_weights(windows, 0, 0);
			return;
		}
		begin_frame(windows, others);
	}
	lag = note_arrival(state, now);
	is_quiet = lag >= windows->price * QUIET_PRICES * PAUSES && spare(lag, now);
	if (!is_quiet && work_clock(windows) - windows->window_start >= WINDOW) {
		windows->is_unread = 1;
		return;
	}
	if (windows->is_unread)
		begin_reading(now);
	/* Few long turns are drawn, and more come from `is_worth_reading`. So all of those weigh the same. */
	if (is_quiet)
		set_weights(windows, 1, 1);
	else
		set_weights(windows, DRAWN * windows->others, DRAWN);
}

/* For an unread turn that has lasted until a timer. A reading of the rest is cheap if that is long too. */
INLINE int is_worth_reading(const struct cpu_state *state)
{
	u64 now = get_nanoseconds(), length = elapsed(state->windows.turn_began, now);

	return length >= WINDOW && spare(length * QUIET_PRICES * PAUSES, now);
}

/* Gives the owner all that has been counted since it was last charged. */
INLINE void charge_owner(struct cpu_state *state, const struct task_struct *running)
{
	struct windows *windows = &state->windows;
	u64 *row = row_at(state->position), now;
	int is_timed;

	if (!row)
		return;
	add_software_counts(state, row, running);
	now = clock_count || read_price || (group_count && times_reading(state)) ? get_nanoseconds() : 0;
	add_clocks(state, row, elapsed(state->charged_at, now));
	state->charged_at = now;
	if (read_price && windows->is_unread) {
		u64 length = elapsed(windows->turn_began, now);

		row += (u64)window_word;
		if (length < WINDOW)
			row[UNREAD_SHORT_WORD] += length;
		else
			row[UNREAD_LONG_WORD] += length;
		windows->turn_began = now;
	} else if (group_count) {
		is_timed = now && (times_reading(state) || windows->weights[1]);
		read_hardware(state->position);
		finish_reading(state, state->owner, now, is_timed);
	}
	spill_owner(state);
}

/* At each flush. So each interval has a sample of the readings, and of the first turns of each owner. */
INLINE void begin_interval(struct windows *windows)
{
	windows->stretches = 0;
	windows->hash_factor = FIBONACCI * (2ULL * get_random() + 1);
}

/* Also reads the counters, whatever the budget, and has the rest of the turn read. */
INLINE void charge_and_read(struct cpu_state *state, const struct task_struct *running)
{
	state->may_have_migrant = 1;
	charge_owner(state, running);
	if (read_price && state->windows.is_unread)
		begin_reading(state->charged_at);
	set_weights(&state->windows, 0, 0);
}
