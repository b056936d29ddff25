/* notices.h - how a module tells the person something, or asks for the run to end. Any thread. */
#pragma once

#include <uv.h>

/* The ops of the notices that end the run. Both are recorded as the first. */
#define NOTICE_STOP "stop"
#define NOTICE_HANG_UP "hang-up" /* SIGHUP and a grace period come before the stop */

/* The op of a notice that is of no use once the run has ended. */
#define NOTICE_OFFER "offer"

struct notices {
    uv_loop_t *loop;
    void (*deliver)(const char *op, const char *text, void *data); /* on the loop thread */
    void *data;
};

/* The text is recorded as a note with this op, sent to the dashboards, and printed unless that
 * would corrupt the run's screen. */
void notices_announce(const struct notices *notices, const char *op, const char *text);

/* Ends the run: SIGTERM, and SIGKILL after a grace period. why is recorded and shown. */
void notices_stop_run(const struct notices *notices, const char *why);
