/* export.h - formats rows as JSON lines and as syslog messages. Any thread. */
#pragma once

#include "audit/query/query.h"

/* A receiver's usual limit is 8 KB. */
enum { MAX_SYSLOG = 8000 };

/* One line, with its newline: what `log --json` prints, and `v`, `host` and `number`. */
void export_json(struct buffer *out, const struct audit_row *row, const char *host);

/* An RFC 5424 message that carries the same object, with no newline. Where that would be longer
 * than MAX_SYSLOG it loses `argv`, its long texts are cut, and it has `"truncated":true`. */
void export_syslog(struct buffer *out, const struct audit_row *row, const char *host);
