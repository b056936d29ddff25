/* store.h - a connection to audit.db. One thread at a time uses each. */
#pragma once

#include "share/base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct audit;

/* Opens the user's database, making or migrating it if need be. */
int audit_open(struct audit **audit, struct error *error);
void audit_close(struct audit *audit);

#define AUTO_AUDIT __attribute__((cleanup(audit_release)))
void audit_release(struct audit **audit);
