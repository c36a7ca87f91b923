/* Preloaded into Python and git alike: it numbers every change to a file under one folder, across
   all of their processes, and strikes at a chosen number. The plan is a file that they all map. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { NONE, KILL_ALL, KILL_PYTHON, KILL_ONE, FULL, READ_ONLY, CLOCK }; /* As in trials.py. */
static volatile struct {
    long fault, at, count, struck, leader, last_file, repeats;
    char root[1024], where[1024];
} *plan;
static int is_server; /* The far end of a push outlives its client. */

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

__attribute__((constructor)) void arm(void) {
    const char *path = getenv("FAULT_PLAN");
    if (!path) return;
    int file = REAL(open)(path, O_RDWR);
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    char folder[PATH_MAX] = "";
    is_server = getcwd(folder, sizeof folder) && strstr(folder, "/remote.git");
}

int chdir(const char *path) {
    is_server |= strstr(path, "remote.git") != NULL;
    return REAL(chdir)(path);
}

static void die_if_struck(void) {
    if (plan && plan->struck && plan->fault == KILL_ALL && !is_server) raise(SIGKILL);
}

/* Whether the call must fail, with errno set. A full disk refuses only what needs room. */
static int step(const char *call, const char *path, int needs_room) {
    die_if_struck();
    if (!plan) return 0;
    char full[2 * PATH_MAX] = "";
    if (path[0] != '/' && getcwd(full, PATH_MAX)) strcat(full, "/");
    strncat(full, path, PATH_MAX - 2);
    if (strncmp(full, (char *)plan->root, strlen((char *)plan->root))) return 0;
    if (call && __sync_add_and_fetch(&plan->count, 1) == plan->at) {
        snprintf((char *)plan->where, sizeof plan->where, "%s %.900s", call, full);
        plan->struck = 1;
        if (plan->fault == KILL_ALL || plan->fault == KILL_PYTHON) kill(plan->leader, SIGKILL);
        if (plan->fault == KILL_ONE && !is_server) raise(SIGKILL);
        die_if_struck();
    }
    int fails = plan->fault == FULL ? needs_room : plan->fault == READ_ONLY && !is_server;
    if (!plan->struck || !fails) return 0;
    errno = plan->fault == FULL ? ENOSPC : EROFS;
    return 1;
}

/* Of a long series of writes to one file, such as SQLite's pages, the first two stand for all. */
static int step_in(const char *call, int file, int needs_room) {
    die_if_struck();
    struct stat status;
    if (!plan || fstat(file, &status) || !S_ISREG(status.st_mode)) return 0;
    char link[32], path[PATH_MAX] = "";
    sprintf(link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) < 0) return 0;
    plan->repeats = needs_room && plan->last_file == (long)status.st_ino ? plan->repeats + 1 : 0;
    plan->last_file = status.st_ino;
    return step(plan->repeats < 2 ? call : NULL, path, needs_room);
}

static int step_open(const char *path, int flags) {
    if (!plan || !(flags & (O_WRONLY | O_RDWR | O_CREAT))) return 0;
    int is_new = flags & O_CREAT && access(path, F_OK);
    return step(is_new || flags & O_TRUNC ? "open" : NULL, path, is_new);
}

#define OPEN(name)                                                   \
    int name(const char *path, int flags, ...) {                     \
        va_list rest;                                                \
        va_start(rest, flags);                                       \
        int mode = va_arg(rest, int);                                \
        va_end(rest);                                                \
        return step_open(path, flags) ? -1 : REAL(name)(path, flags, mode); \
    }
OPEN(open)
OPEN(open64)

#define GUARD(type, name, parameters, arguments, fails) \
    type name parameters { return (fails) ? -1 : REAL(name) arguments; }
GUARD(ssize_t, write, (int f, const void *b, size_t n), (f, b, n), step_in("write", f, 1))
GUARD(ssize_t, pwrite, (int f, const void *b, size_t n, off_t o), (f, b, n, o), step_in("write", f, 1))
GUARD(ssize_t, pwrite64, (int f, const void *b, size_t n, off64_t o), (f, b, n, o), step_in("write", f, 1))
GUARD(int, ftruncate64, (int f, off64_t n), (f, n), step_in("truncate", f, 0))
GUARD(int, rename, (const char *a, const char *b), (a, b), step("rename", b, 0))
GUARD(int, link, (const char *a, const char *b), (a, b), step("link", b, 1))
GUARD(int, unlink, (const char *p), (p), plan && !access(p, F_OK) && step("unlink", p, 0))
GUARD(int, mkdir, (const char *p, mode_t m), (p, m), plan && access(p, F_OK) && step("mkdir", p, 1))

static long clock_lag(void) { return plan && plan->struck && plan->fault == CLOCK ? 400 * 86400L : 0; }

int clock_gettime(clockid_t clock, struct timespec *now) {
    static __typeof__(clock_gettime) *real;
    int failed = (real ? real : (real = REAL(clock_gettime)))(clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec -= clock_lag();
    return failed;
}
