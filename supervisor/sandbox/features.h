/* features.h - what this kernel lets a sandbox do. */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

/* The Landlock versions that brought something that gatehouse uses. */
enum {
    LANDLOCK_WITH_REFER = 2,
    LANDLOCK_WITH_TRUNCATE = 3,
    LANDLOCK_WITH_TCP = 4,
    LANDLOCK_WITH_SCOPES = 6,
    LANDLOCK_WITH_UNIX = 9,
};

/* The kernel's version, or less if $GATEHOUSE_LANDLOCK_MAX says so; 0 without Landlock. */
int features_landlock(void);

/* Makes the namespaces and really mounts in them, in a child. The error names the cause. */
int features_try_namespaces(struct error *error);

/* Fails, naming the setting, if Yama keeps the supervisor from reading the run's calls. */
int features_check_yama(enum isolation isolation, struct error *error);

/* Whether a signal may make the kernel repeat a call that the broker has already made. */
bool features_may_repeat_calls(void);

/* Whether SECCOMP_ADDFD_FLAG_SEND is safe. Without the fix for CVE-2026-138996, the caller's open
 * returns 0 if the broker is interrupted meanwhile, as by SIGSTOP or a suspend of the machine. */
bool features_can_add_fd_with_reply(void);

/* A sentence for each thing that this isolation, on this Landlock version, cannot promise. */
void features_describe_gaps(enum isolation isolation, int landlock, struct string_list *lines);
