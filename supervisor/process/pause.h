/* pause.h - stops and continues every process of a run. Pauses nest. Any thread. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

struct pause;
struct tracer;

/* It acts on the descendants of init. tracer is NULL if they have none. */
struct pause *pause_new(pid_t init, struct tracer *tracer);

/* Returns once no thread can run any more of its program: each has stopped or is in a trapped
 * call. A process that had stopped before stays stopped after pause_end. */
void pause_begin(struct pause *pause);
void pause_end(struct pause *pause);

/* While this holds, a held call is not interrupted for a signal, and the command's stops are not
 * the user's Ctrl-Z. */
bool pause_is_active(struct pause *pause);

/* Whether a pause explains a report that the command stopped with this signal. The report can
 * arrive after the pause has ended. */
bool pause_caused(struct pause *pause, int signal);

/* During a pause, stops again whatever has been continued, as by a timer that sends SIGCONT. */
void pause_renew(struct pause *pause);

void pause_free(struct pause *pause);
