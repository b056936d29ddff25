/* image_tool.h - runs the programs that fetch, unpack and build images. Their output is hostile
 * text, and they are stopped before they fill the disk. Needs a process with one thread. */
#pragma once

#include "tui/image/image_job.h"

struct image_tool {
    const char *const *argv;  /* it starts in the job's folder */
    char *const *environment; /* NULL for gatehouse's own */
    bool confined;            /* see image_confine.h */
    const char *source;       /* a file or folder that a confined tool may read, or NULL */
    bool shows_progress;      /* its messages are printed as they come */
    bool frees_space;         /* so it runs on a full disk too */
    struct buffer *output;    /* NULL makes its output a message too */
    const char *output_file;  /* a new file that takes its output instead, or NULL */
};

#define TOOL_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

bool image_tool_is_installed(const char *name);

/* -EIO if the tool fails, -ENOSPC if the disk is nearly full, -ECANCELED after Ctrl-C. */
int image_tool_run(struct image_job *job, const struct image_tool *tool);

/* Runs a program on the person's terminal and in the workspace. Returns its exit status. */
int image_tool_run_attached(const struct project *project, const char *const *argv,
                            struct error *error);
