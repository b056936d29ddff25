/* host_packages.h - compares a system's packages with those of the host beneath it.
 *
 * The host's new files show through the layers. But once a system has changed a package, it has its
 * own package list, which hides the host's. So the layer that changes the list also stores a record
 * of the host's packages at that time. When the host's packages change later, the record is the
 * common ancestor in a three-way merge of the two lists. */
#pragma once

#include "share/base/error.h"
#include "supervisor/system/dpkg_merge.h"

#define DPKG_STATUS "/var/lib/dpkg/status"
#define HOST_RECORD "/var/lib/gatehouse-host"

enum host_state {
    HOST_SAME,     /* or the system has no list of its own */
    HOST_MERGED,   /* the system can take the host's changes */
    HOST_CLASHES,  /* it needs a repair first */
    HOST_UNMERGED, /* the list is rpm's, apk's or pacman's, and older than the host's */
};

struct host_change {
    enum host_state state;
    bool has_status; /* merge is filled, even if only descriptions or marks have changed */
    struct dpkg_merge merge;
};

#define AUTO_HOST_CHANGE AUTO(host_change_release)

/* Fills a zeroed change. folder is the system's, where the last merge is cached, and trees are its
 * layers, topmost first. It may fork a job, so call it before any thread exists. */
int host_packages_compare(const char *folder, const struct string_list *trees,
                          struct host_change *change, struct error *error);
void host_change_release(struct host_change *change);

/* The host's list as it is now, which dpkg never changes in place; or -errno. */
int host_packages_open(void);

/* Appends the content of HOST_RECORD for that list. Any thread. */
int host_packages_record(int status, struct buffer *record);
