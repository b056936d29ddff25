/* survey.h - all of a run's processes as /proc shows them now. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct surveyed {
    pid_t pid;
    pid_t parent;
    char state;
    unsigned threads;
    uint64_t cpu_ms; /* with that of its reaped children */
    uint64_t memory; /* resident bytes */
};

struct survey {
    struct surveyed *items; /* parents first */
    size_t count;
};

/* Every descendant of ancestor, without itself. */
void survey_take(pid_t ancestor, struct survey *survey);
void survey_release(struct survey *survey);
