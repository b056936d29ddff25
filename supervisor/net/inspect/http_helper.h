/* http_helper.h - starts the process that holds the secrets and the authority's key, and that
 * parses everything an inspected connection carries. */
#pragma once

#include "policies/settings.h"
#include "share/base/error.h"

#include <sys/types.h>

struct helper_start {
    pid_t pid;
    int channel;                     /* non-blocking; carries struct packet */
    struct string_list placeholders; /* in the order of the settings' secrets */
    char *authority;                 /* its certificate, as PEM */
    char *trusted;                   /* this machine's certificates, as PEM */
};

/* Forks, so no other thread may exist. Returns once the helper is confined. It ends when the
 * channel is closed or the calling thread ends. */
int helper_start(const struct settings *settings, struct helper_start *start, struct error *error);

/* Frees the texts, and leaves the process and the channel. */
void helper_start_release(struct helper_start *start);
