/* audit_open.h - opens and closes a connection to audit.db. Any thread, but only one at a time may
 * use each connection. */
#pragma once

#include "share/base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct audit;

/* Long operations call show periodically, unless it is NULL. It must not use the connection. */
struct audit_progress {
    void (*show)(const char *what, int64_t done, int64_t total, void *data);
    void *data;
};

/* Opens the user's database, making or migrating it if need be. If it cannot be migrated now,
 * audit_open reads a migrated temporary copy, and audit_open_to_write fails. */
int audit_open(struct audit **audit, struct error *error);
int audit_open_to_write(struct audit **audit, struct error *error);
void audit_close(struct audit *audit);

/* Whether the connection reads a copy because of an older release's run, which has since ended. */
bool audit_is_outdated(struct audit *audit);

/* Fails if the database is read-only, which audit_open accepts. */
int audit_check_writable(struct audit *audit, struct error *error);

void audit_set_progress(struct audit *audit, struct audit_progress progress);

/* Raises SIGSTOP at a moment when no thread has the history locked. Not within a transaction. */
void audit_stop_process(void);

#define AUTO_AUDIT __attribute__((cleanup(audit_release)))
void audit_release(struct audit **audit);
