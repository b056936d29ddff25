/* migrate.h - gives a new connection a history in this release's format, which is the only one
 * that the rest of audit/ knows. Internal to audit/. Call from the thread that is using the
 * connection. */
#pragma once

#include "audit/store/audit_open.h"

/* Makes or migrates the file. It keeps an older format if it is read-only, has no room to grow, or
 * is in use by a run of an older release. Then this fails, or with may_copy switches the connection
 * to a migrated temporary copy, on which every write fails. The caller then calls db_end. */
void migrate_history(struct audit *audit, bool may_copy);
