/* url_normalise.h - the path and host of a request, in the one spelling that rules see. Pure logic.
 */
#pragma once

#include "share/base/buffer.h"

#include <stdbool.h>

enum { MAX_PATH = 8192 };

/* Adds the path without dot segments, doubled slashes or needless escapes. Returns NULL, or why
 * servers would disagree about what it names. */
const char *url_normalise(const char *path, size_t size, struct buffer *out);

/* Adds what a lax server makes of a normal path: every escape decoded, %2F too, and each segment
 * without its ;parameters. */
void url_add_lax(struct buffer *out, const char *path);

/* Whether HOST, HOST:PORT or [IPV6]:PORT names that host, in any of its spellings. An IPv6 host
 * has no brackets. */
bool url_names_host(const char *authority, size_t size, const char *host);

/* Capital letters and hyphens, and not too many. */
bool url_is_method(const char *method);
