/* redact_file.h - secrets as settings files write them. Internal to policies/redact. Any thread. */
#pragma once

#include "policies/redact/redact_scan.h"

/* For each word of a file: dotenv, INI, YAML, XML, netrc and fish forms, which no command has. */
const char *scan_file_setting(struct redact_scan *scan, const char *name, size_t length);

/* Whether a value in a secret's place is clearly not a secret: a switch, a path, or a reference to
 * a value that is kept elsewhere. */
bool scan_file_is_plain(const char *from, const char *to);

/* Whether ${NAME} starts there, with no text of its own that could be a secret. */
bool scan_file_is_variable(const char *at);
