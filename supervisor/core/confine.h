/* confine.h - takes rights away from one of gatehouse's own processes, for good. Each call needs a
 * process with only one thread. */
#pragma once

#include "share/base/error.h"

#include <seccomp.h>
#include <stddef.h>

/* A system call that is allowed if all of its conditions hold. */
struct allowed_call {
    int number;
    unsigned condition_count;
    struct scmp_arg_cmp conditions[2];
};

#define ARGUMENT_IS(index, value)                                                                  \
    {                                                                                              \
        (index), SCMP_CMP_EQ, (value), 0                                                           \
    }
#define ARGUMENT_LACKS(index, bits)                                                                \
    {                                                                                              \
        (index), SCMP_CMP_MASKED_EQ, (bits), 0                                                     \
    }
#define SOCKET_OPTION(level, name)                                                                 \
    {                                                                                              \
        SCMP_SYS(setsockopt), 2,                                                                   \
        {                                                                                          \
            ARGUMENT_IS(1, level), ARGUMENT_IS(2, name)                                            \
        }                                                                                          \
    }

/* Sets no_new_privs, drops all capabilities, and makes each call that is not listed fail with that
 * errno. Returns 0 or -errno. */
int confine_to_calls(const struct allowed_call *calls, size_t count, int errno_if_denied);

/* Leaves a helper its memory, an event loop, the descriptors that it is given, and these extra
 * calls. It can name no file, address or process. */
int confine_helper(const struct allowed_call *extra, size_t count, struct error *error);

/* Leaves a helper the same, and lets it read files and folders. */
int confine_reader(struct error *error);
