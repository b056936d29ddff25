/* redact_command.h - secrets that are known by their place in a command: a program's option, what
 * is piped to a login, a here-document, an SQL password. Internal to policies/redact. Any thread.
 */
#pragma once

#include "policies/redact/redact_scan.h"

/* For each word of the text, in order. */
const char *scan_command_word(struct redact_scan *scan, const char *word, size_t length);

/* For each byte between words. Never NULL. */
const char *scan_command_punctuation(struct redact_scan *scan, const char *at);

/* Adds what stands for a here-document's body: its size and SHA-256. */
void scan_describe_document(const struct redact_scan *scan, const struct found_secret *body,
                            struct buffer *out);
