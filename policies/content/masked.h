/* masked.h - a file's content with a placeholder for each credential, and the way back. No I/O. Any
 * thread.
 *
 * A placeholder (placeholder.h) depends only on the position and the length of its value. So it
 * reveals nothing else, and stays the same while other lines change. A placeholder that a write has
 * left out is retired: the next value in that position gets a different one, and the retired one
 * can still bring back its own value. */
#pragma once

#include "policies/content/credential_hosts.h"
#include "share/base/buffer.h"

#include <stdbool.h>

/* Appends the masked content, and returns how many credentials it has. A binary file, or one that
 * is a single token, is one credential. */
size_t masked_make(const char *path, const struct buffer *content, struct buffer *masked);

struct masked_version {
    struct buffer content; /* with its values */
    struct buffer retired; /* the placeholders that were retired then, a line each */
};

/* The same for a file that has been written since it was first masked. */
size_t masked_make_version(const char *path, const struct masked_version *version,
                           struct buffer *masked);

/* Appends each placeholder of `text` that is neither in `list` nor in `except`, a line each. */
void masked_add_placeholders(struct buffer *list, const struct buffer *text,
                             const struct buffer *except);

struct masked_credential {
    struct redact_span value;
    struct credential_host host;
    char *placeholder;
};

/* The credentials that masked_make replaces, in order. Returns their number. */
size_t masked_list(const char *path, const struct buffer *content, struct masked_credential **list);
void masked_list_free(struct masked_credential *list, size_t count);

/* Appends what `edited` is with the credentials of the versions put back, those of a later one
 * first. A value returns only to a line that is as it was, and only where it would be masked again
 * and belong to the same host; else this returns false. */
bool masked_restore(const char *path, const struct masked_version *versions, size_t count,
                    const struct buffer *edited, struct buffer *restored);

/* Appends a preview (review_job.h) that names the first settings of masked content, and says which
 * are masked. It shows no value. */
void masked_list_names(const struct buffer *masked, struct buffer *names);
