/* cgroup.h - limits by a cgroup v2 that has been delegated to this user. One thread at a time. */
#pragma once

#include "policies/settings.h"
#include "share/base/error.h"

#include <sys/types.h>

struct cgroup {
    char *own;         /* the folder of the cgroup that gatehouse was started in */
    char *parent_path; /* where the run's would be made: own or its parent; NULL if nowhere */
    char *path;        /* the run's, once it is made */
    bool enforces[LIMIT_COUNT];
};

/* The folder of this process's cgroup, or NULL. The caller frees it. */
char *cgroup_own_folder(void);

/* Works out which of the limits a cgroup could enforce, and changes nothing. own may be NULL. */
void cgroup_plan(struct cgroup *cgroup, const char *own, const int64_t *limits);

/* Makes the planned cgroup and moves that process into it. */
int cgroup_enter(struct cgroup *cgroup, const int64_t *limits, pid_t pid, struct error *error);

/* Moves one more process into it. */
int cgroup_add(const struct cgroup *cgroup, pid_t pid, struct error *error);

/* How often the kernel has enforced a limit. */
int64_t cgroup_times_reached(const struct cgroup *cgroup, enum limit limit);

/* Removes the run's cgroup, which must be empty. */
void cgroup_release(struct cgroup *cgroup);
