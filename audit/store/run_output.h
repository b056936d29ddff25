/* run_output.h - what a detached run printed, as plain text in a folder beside the history. The
 * text is written in numbered parts, of which the newest two are kept. Any thread. */
#pragma once

#include "audit/store/audit_run.h"
#include "share/base/buffer.h"

enum { OUTPUT_PART_BYTES = 4 << 20 };

struct output_writer {
    int folder; /* locked for as long as more may be written */
    int64_t parts;
};

/* Starts the next part and returns its descriptor, or -errno. A zeroed writer has none yet. */
int run_output_add_part(struct output_writer *writer, const struct audit_run *run);
void run_output_finish(struct output_writer *writer);

struct output_reader {
    int folder;
    int file;
    int64_t next_part;
    bool skipped; /* some text was dropped before it could be read; the caller clears this */
};

#define AUTO_OUTPUT_READER AUTO(run_output_close)

/* -ENOENT if none was kept. If the run has ended, this waits for the last of its output. Close the
 * reader even on failure. */
int run_output_open(struct output_reader *reader, const struct audit_run *run);
void run_output_close(struct output_reader *reader);

/* Appends the next piece, unescaped. False if there is no more for now. */
bool run_output_read(struct output_reader *reader, struct buffer *out);

/* Whether nothing more will be written. */
bool run_output_is_complete(const struct output_reader *reader);

/* The last lines that are not blank, unescaped; NULL if there are none. The caller frees them. */
char *run_output_tail(const struct audit_run *run, size_t lines);

/* Removes the output of runs that are no longer in the history. */
void run_output_prune(struct audit *audit);
