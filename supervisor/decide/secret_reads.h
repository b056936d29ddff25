/* secret_reads.h - the latest secret files that a run has read unmasked, and in which steps, for a
 * question about a host to name. Any thread. */
#pragma once

#include "share/base/string_list.h"

#include <stdint.h>

struct secret_reads;

struct secret_reads *secret_reads_new(void);
void secret_reads_add(struct secret_reads *reads, int64_t step, const char *path);

/* Adds each path once, newest first: to in_step if that step has read it, and else to earlier. */
void secret_reads_list(struct secret_reads *reads, int64_t step, struct string_list *in_step,
                       struct string_list *earlier);
