/* Loaded with LD_PRELOAD, this makes every sync take its turn on one slow card, and counts it.
   SLOW_DISK names the file that holds the card's state for all threads and processes. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000LL

struct card {
    int64_t sync_ns, syncs, free_at_ns;
};

/* Books the next turn, and returns when that ends. A sync that cannot be counted ends the program. */
static struct timespec book(void) {
    struct card card;
    struct timespec now;
    const char *path = getenv("SLOW_DISK");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    while (flock(file, LOCK_EX))
        if (errno != EINTR) abort();
    if (pread(file, &card, sizeof card, 0) != sizeof card) abort();
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t now_ns = now.tv_sec * SECOND + now.tv_nsec;
    card.free_at_ns = (card.free_at_ns > now_ns ? card.free_at_ns : now_ns) + card.sync_ns;
    card.syncs++;
    if (pwrite(file, &card, sizeof card, 0) != sizeof card) abort();
    flock(file, LOCK_UN);
    close(file);
    return (struct timespec){card.free_at_ns / SECOND, card.free_at_ns % SECOND};
}

/* The real sync is made within the turn, since the bytes written depend on it. */
static int slowly(long call, int file) {
    struct timespec end = book();
    int result = syscall(call, file);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) {}
    return result;
}

int fsync(int file) { return slowly(SYS_fsync, file); }
int fdatasync(int file) { return slowly(SYS_fdatasync, file); }
int syncfs(int file) { return slowly(SYS_syncfs, file); }
