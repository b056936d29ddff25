/* run_tool.h - runs git, diff and the like outside the sandbox. Any thread. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"
#include "share/base/string_list.h"

/* The program is looked for in the system's folders and then on PATH. One that lies in the
 * workspace or a temporary folder, where a run could have put it, is refused. The two descriptors,
 * unless NULL, become 3 and 4. Returns its exit status, or -errno; after a status other than 0,
 * error holds what it complained of. */
int run_tool(const char *workspace, const char *const *argv, const int *descriptors,
             struct buffer *output, struct error *error);

/* Any field may be zero. */
struct tool_options {
    const char *program; /* its path, if the caller has found it */
    const char *folder;  /* to run it in */
    const char *input;
    size_t input_size;
    int input_fd;  /* in place of input */
    int output_fd; /* in place of the output buffer */
    const int *descriptors;
    const struct string_list *variables; /* NAME=VALUE, for names that are not inherited */
    bool no_git_variables;               /* it inherits none that starts with GIT_ */
    bool own_session;                    /* a signal to the caller's process group spares it */
    bool errors_to_output; /* standard error goes to the output, and not to the error */
    int timeout_ms;        /* then it is killed, and the result is -ETIMEDOUT */
};

int run_tool_with(const char *workspace, const char *const *argv,
                  const struct tool_options *options, struct buffer *output, struct error *error);

/* The same for git in a folder, without hooks or a monitor, which a run could have planted. input
 * may be NULL. */
int run_tool_git(const char *workspace, const char *folder, const char *const *arguments,
                 const char *input, struct buffer *output, struct error *error);

/* An unnamed file with these bytes, open at its start; or -errno. */
int run_tool_text_file(const char *bytes, size_t size);
