/*
 * The small victims, hogs and clients of the incident benchmark. Each thread repeats its steps
 * until it is killed.
 *
 *   actor [OPTION]... [COUNT*]STEP...
 *
 *   -t N      threads
 *   -p US     a round is due at this period, even if the last one was late
 *   -w US     a round is due this long after the last one has ended
 *   -s PORT   a round answers a request on this loopback port; a thread serves one client
 *   -r TEXT   the request that `ask` sends
 *   -l PATH   for each round, thread N writes to PATH.N when it ended and how long after it
 *             was due, in microseconds
 *
 *   burn=US       a fixed amount of work, which takes this long undisturbed
 *   sleep=US
 *   lock, unlock  a mutex that the threads share
 *   ask=PORT      send the request over loopback, and wait for the answer
 *   send=ADDRESS  one UDP packet
 *   run=COMMAND   in a shell
 *   write=FILE    overwrite a page, in the cache
 *   commit=FILE   append a page, and sync it
 *   direct=FILE   append a page past the cache, which holds the inode's lock meanwhile
 *   chmod=FILE    which needs that lock
 *   stream=FILE   read the next MiB
 *   touch=FILE    read a random byte through a mapping
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MOST_STEPS 16
#define MIB (1 << 20)
#define DISCARD_PORT 9

struct step {
	void (*take)(struct step *);
	const char *text;
	long count, number;
	int fd;
	char *memory;
	off_t size;
};

static long threads = 1, period_us, pause_us;
static const char *request = "?", *log_path;
static char **words;
static int listener = -1;
static double turns_per_us;
static pthread_mutex_t shared = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(4096) char page[4096];

static long must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static int64_t now_us(clockid_t clock)
{
	struct timespec t;

	clock_gettime(clock, &t);
	return t.tv_sec * 1000000LL + t.tv_nsec / 1000;
}

static void sleep_until(int64_t us)
{
	struct timespec t = { us / 1000000, us % 1000000 * 1000 };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL);
}

/* Each turn needs the last one's result, so a busy SMT sibling hardly changes the pace. */
static __attribute__((noinline)) void work(long turns)
{
	for (uint64_t x = 3; turns > 0; turns--) {
		x = x * x + 1;
		__asm__ volatile("" : "+r"(x));
	}
}

/* A clock of CPU time would not do for `burn`, since it may run on during interrupts. */
static void calibrate(void)
{
	const long turns = 100000;

	for (int i = 0; i < 10; i++) {
		int64_t start = now_us(CLOCK_MONOTONIC);

		work(turns);
		double pace = (double)turns / (double)(now_us(CLOCK_MONOTONIC) - start + 1);
		if (pace > turns_per_us)
			turns_per_us = pace;
	}
}

static int open_socket(int type, const char *host, long port,
		       int (*attach)(int, const struct sockaddr *, socklen_t))
{
	struct sockaddr_in address = { AF_INET, htons(port), { inet_addr(host) }, { 0 } };
	int fd = must(socket(AF_INET, type, 0), "socket");

	must(attach(fd, (struct sockaddr *)&address, sizeof address), host);
	return fd;
}

static int file_of(struct step *s, int flags)
{
	if (!s->fd)
		s->fd = must(open(s->text, flags, 0600), s->text);
	return s->fd;
}

static void do_burn(struct step *s) { work(s->number * turns_per_us); }
static void do_sleep(struct step *s) { usleep(s->number); }
static void do_lock(struct step *s) { (void)s, pthread_mutex_lock(&shared); }
static void do_unlock(struct step *s) { (void)s, pthread_mutex_unlock(&shared); }
static void do_chmod(struct step *s) { must(fchmod(file_of(s, O_RDWR | O_CREAT), 0600), s->text); }

static void do_ask(struct step *s)
{
	char answer[4096];

	if (!s->fd)
		s->fd = open_socket(SOCK_STREAM, "127.0.0.1", s->number, connect);
	must(write(s->fd, request, strlen(request)), "ask");
	if (!must(read(s->fd, answer, sizeof answer), "ask"))
		errx(1, "the server has hung up");
}

static void do_send(struct step *s)
{
	if (!s->fd)
		s->fd = open_socket(SOCK_DGRAM, s->text, DISCARD_PORT, connect);
	/* A flood may lose packets. */
	send(s->fd, page, 64, MSG_DONTWAIT);
}

static void do_run(struct step *s)
{
	if (system(s->text))
		errx(1, "failed: %s", s->text);
}

static void do_write(struct step *s)
{
	must(pwrite(file_of(s, O_WRONLY | O_CREAT), page, sizeof page, 0), s->text);
}

static void do_commit(struct step *s)
{
	must(write(file_of(s, O_WRONLY | O_CREAT | O_APPEND), page, sizeof page), s->text);
	must(fdatasync(s->fd), s->text);
}

static void do_direct(struct step *s)
{
	must(write(file_of(s, O_WRONLY | O_CREAT | O_APPEND | O_DIRECT), page, sizeof page), s->text);
}

static void do_stream(struct step *s)
{
	if (!s->memory)
		s->memory = malloc(MIB);
	if (!must(read(file_of(s, O_RDONLY), s->memory, MIB), s->text))
		lseek(s->fd, 0, SEEK_SET);
}

static void do_touch(struct step *s)
{
	if (!s->memory) {
		s->size = must(lseek(file_of(s, O_RDONLY), 0, SEEK_END), s->text);
		s->memory = mmap(NULL, s->size, PROT_READ, MAP_SHARED, s->fd, 0);
		if (s->memory == MAP_FAILED)
			err(1, "%s", s->text);
	}
	(void)((volatile char *)s->memory)[random() % s->size];
}

static struct step parse_step(const char *word)
{
	static const struct {
		const char *name;
		void (*take)(struct step *);
	} known[] = {
		{ "burn=", do_burn },	  { "sleep=", do_sleep },   { "lock", do_lock },
		{ "unlock", do_unlock },  { "ask=", do_ask },	    { "send=", do_send },
		{ "run=", do_run },	  { "write=", do_write },   { "commit=", do_commit },
		{ "direct=", do_direct }, { "chmod=", do_chmod },   { "stream=", do_stream },
		{ "touch=", do_touch },
	};
	char *star;
	long count = strtol(word, &star, 10);
	const char *name = *star == '*' ? star + 1 : word;

	for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
		size_t length = strlen(known[i].name);

		if (!strncmp(name, known[i].name, length))
			return (struct step){ .take = known[i].take, .text = name + length,
					      .count = name == word ? 1 : count,
					      .number = atol(name + length) };
	}
	errx(2, "no such step: %s", word);
}

/* With one file for all, the threads would wait for its lock. */
static int open_log(long thread)
{
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s.%ld", log_path, thread);
	return must(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600), path);
}

static void *act(void *index)
{
	struct step steps[MOST_STEPS], *end = steps;
	int log = log_path ? open_log((long)index) : -1;
	int client = listener < 0 ? -1 : must(accept(listener, NULL, NULL), "accept");
	/* The threads are spread over the period. */
	int64_t due = now_us(CLOCK_MONOTONIC) + (period_us + pause_us) * (long)index / threads;
	char asked[4096];

	for (char **word = words; *word; word++)
		*end++ = parse_step(*word);
	while (client < 0 || read(client, asked, sizeof asked) > 0) {
		if (due > now_us(CLOCK_MONOTONIC))
			sleep_until(due);
		for (struct step *s = steps; s < end; s++)
			for (long i = 0; i < s->count; i++)
				s->take(s);
		if (client >= 0)
			send(client, "!", 1, MSG_NOSIGNAL);

		int64_t ended = now_us(CLOCK_MONOTONIC);
		if (log >= 0)
			dprintf(log, "%lld %lld\n", (long long)now_us(CLOCK_REALTIME), (long long)(ended - due));
		due = period_us ? due + period_us : ended + pause_us;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	for (int option; (option = getopt(argc, argv, "t:p:w:s:r:l:")) != -1;) {
		switch (option) {
		case 't': threads = atol(optarg); break;
		case 'p': period_us = atol(optarg); break;
		case 'w': pause_us = atol(optarg); break;
		case 'r': request = optarg; break;
		case 'l': log_path = optarg; break;
		case 's':
			listener = open_socket(SOCK_STREAM, "127.0.0.1", atol(optarg), bind);
			must(listen(listener, SOMAXCONN), "listen");
			break;
		default: return 2;
		}
	}
	if (optind == argc || argc - optind > MOST_STEPS || threads < 1)
		errx(2, "takes 1 to %d steps, and at least one thread", MOST_STEPS);
	words = argv + optind;
	calibrate();
	for (long i = 1; i < threads; i++)
		if (pthread_create(&thread, NULL, act, (void *)i))
			errx(1, "cannot start a thread");
	act(0);
	pthread_exit(NULL);
}
