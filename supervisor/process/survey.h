/* survey.h - all of a run's processes as /proc shows them now. Any thread. */
#pragma once

#include "share/base/cleanup.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct surveyed {
    pid_t pid;
    pid_t parent;
    char state;
    unsigned threads;
    uint64_t cpu_ms;  /* with that of its reaped children */
    uint64_t memory;  /* resident bytes */
    uint64_t started; /* clock ticks since boot; tells it from a later process with its pid */
    char name[16];    /* chosen by the process */
};

struct survey {
    struct surveyed *items; /* parents first */
    size_t count;
};

#define AUTO_SURVEY AUTO(survey_release)

/* Every descendant of ancestor, without itself. One that is born or orphaned meanwhile may be
 * missed. */
void survey_take(pid_t ancestor, struct survey *survey);
void survey_release(struct survey *survey);

void survey_add(struct survey *survey, const struct surveyed *process);

/* One process, or the state of one thread; false if it is gone. */
bool survey_one(pid_t pid, struct surveyed *process);

/* The ids of a process's threads. The caller frees the array. */
size_t survey_threads(pid_t pid, pid_t **threads);

/* Signals that very process, never a later one with its pid; false if it is gone. */
bool survey_signal(const struct surveyed *process, int signal);

struct survey_totals {
    unsigned processes; /* without zombies */
    unsigned threads;   /* with them, as the kernel's own limits count */
    uint64_t cpu_ms;    /* with that of the processes that ancestor has reaped */
    uint64_t memory;
};

struct survey_totals survey_total(pid_t ancestor, const struct survey *survey);
