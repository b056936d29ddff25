/* dpkg_merge.h - a three-way merge of the host's and a system's package lists. The common ancestor
 * is the host's list from when the system first changed its own. It does no I/O, and accepts any
 * text. */
#pragma once

#include "share/base/string_list.h"

struct dpkg_lists {
    /* In the format of /var/lib/dpkg/status. `former` may be a summary. */
    const char *former;
    const char *host;
    const char *system;

    /* The packages whose files the system has written, as NAME or NAME:ARCH. */
    const struct string_list *unpacked;
};

struct dpkg_merge {
    struct buffer status;
    size_t taken;                 /* how many packages were taken from the host */
    struct string_list problems;  /* a phrase for each thing that the merge would break */
    struct string_list reinstall; /* packages whose files would be a mix of two versions */
};

#define AUTO_DPKG_MERGE AUTO(dpkg_merge_release)

/* Fills a zeroed result. */
void dpkg_merge(const struct dpkg_lists *lists, struct dpkg_merge *result);
void dpkg_merge_release(struct dpkg_merge *result);

/* Appends as much of a status file as `former` needs. */
void dpkg_summarise(const char *status, struct buffer *summary);
