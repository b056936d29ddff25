/* notices.h - how a module tells the person something, or asks for the run to end. Any thread. */
#pragma once

#include <uv.h>

/* The ops of the notices that end the run. Both are recorded as the first. */
#define NOTICE_STOP "stop"
#define NOTICE_HANG_UP "hang-up" /* SIGHUP and a grace period come before the stop */

/* The op of a notice that is of no use once the run has ended. */
#define NOTICE_OFFER "offer"

/* The op of a notice that says what is being started before the run's command. */
#define NOTICE_PROGRESS "startup"

/* The ops for a `setup` or `service` line that has failed. The text may have several lines, and
 * each must be safe on a terminal already. */
#define NOTICE_SETUP "setup"
#define NOTICE_SERVICE "service"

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
