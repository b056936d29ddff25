/* seccomp_filter.h - turns the table in syscalls.h into a seccomp program. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>

/* The build machine's kernel headers may be older than Linux 5.19. */
#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

struct filter_options {
    uint32_t architecture; /* libseccomp's token; 0 is this machine's */
    int landlock;
    bool flat;
    bool walled;
    bool trap_forks;
    bool has_agent;
    bool joins; /* its Landlock domain would let it signal init */
    bool has_sudo;
    bool has_host_agent;         /* in a system */
    uint64_t command_code_start; /* a readlink from there or above is not trapped; 0 for none */
};

int filter_build(const struct filter_options *options, struct buffer *program, struct error *error);
