/* redact_url.h - secrets within URLs. Internal to policies/redact. Any thread. */
#pragma once

#include "policies/redact/redact_scan.h"

/* A password or token before the host. at follows "://". Never NULL. */
const char *scan_url_user(struct redact_scan *scan, const char *at);

/* The part of a webhook's path that lets anyone post to it. host is any word of the text. */
const char *scan_url_webhook(struct redact_scan *scan, const char *host, size_t length);
