/* plan.h - the description of a sandbox: built first, by several parts, and then applied. */
#pragma once

#include "share/base/string_list.h"
#include "supervisor/system/layer_files.h"

#include <stdint.h>
#include <sys/ioctl.h>
#include <termios.h>

enum isolation { ISOLATION_AUTO, ISOLATION_NAMESPACES, ISOLATION_FLAT };

/* A file that the run reads in place of the host's. One in the plan's folder is made there. */
struct replacement {
    char *path;
    char *content;
};

/* A system's /run is a tmpfs of the run's own, in which packages' scripts take their locks. */
#define SYSTEM_RUN_FOLDER "/run"

/* Leads to the run's workspace, so that a symlink in a system can follow it into a worktree. */
#define SYSTEM_WORKSPACE_LINK SYSTEM_RUN_FOLDER "/workspace"

/* The root of a run in a system (system_plan.h). */
struct system_plan {
    char *workspace;
    char *image; /* the base's tree; NULL for the host */
    char *upper;
    char *work;
    struct layer_files top;      /* see system_layers.h */
    struct string_list layers;   /* those on the disk, topmost first */
    struct layer_files defaults; /* beneath them */
    char *host_folders;          /* beneath that, or NULL; see host_folders.h */
    struct string_list trees;    /* host folders that lie beneath those layers */
    struct string_list hidden;   /* folders in the trees that are left out of their overlays */
    struct string_list kept;     /* host paths that are mounted as they are */
    int host_status; /* the host's list of packages, to record; or -1. See host_packages.h */
};

struct plan {
    enum isolation isolation; /* never ISOLATION_AUTO */
    struct string_list argv;
    struct string_list environment;
    bool has_agent;                /* it is told apart from its commands */
    bool has_agent_layout;         /* see agent_layout.h */
    struct string_list agent_keys; /* NAME=VALUE; the environment has a placeholder for each */
    struct string_list command_environment; /* what its commands get besides; NAME=VALUE */
    char *cwd;
    char *folder;    /* the run's own, for files that gatehouse gives it */
    char *temporary; /* in flat isolation, a name in /tmp that ends with the run; or NULL */

    char *own_program;            /* gatehouse's binary, or NULL */
    struct string_list own_links; /* symlinks to that, made in the folder */
    bool has_sudo;                /* one of them; only in a system */

    /* In a system; see host_programs.h. */
    struct string_list host_sources; /* each is mounted on */
    struct string_list host_targets; /* this path in the folder */
    char *agent_file;                /* the agent's program or script in the run, or NULL */
    char *program;                   /* with that, what is started in place of argv[0] */

    struct replacement *replacements;
    size_t replacement_count;
    struct string_list visible;         /* host paths that stay visible in the run's own folders */
    struct string_list private_paths;   /* each is covered by */
    struct string_list private_folders; /* this host folder */
    uint16_t database_port;             /* of the postgres profile's server, or 0 */
    bool trap_forks;
    bool has_startup;     /* `setup` or `service` lines join it, and its command may signal them */
    pid_t helper_session; /* the supervisor's children in it are not the run's */
    char *overlay;        /* a folder whose changes die with the run, or NULL */
    struct system_plan *system; /* NULL where the run has the host's root */

    /* A trial's folder, or NULL; and the folders whose changes go there. */
    char *trial;
    struct string_list trial_folders;

    /* Paths in the private cache from which agents load code. Only the agent may change its own. */
    struct string_list agents_code;
    struct string_list others_code; /* of agents that the run does not have */

    /* See runner_cache.h. */
    char *runner_caches;    /* the folder that has one for each agent */
    char *runner_cache;     /* this run's, or NULL */
    bool started_by_runner; /* the run's command is a package runner that starts the agent */

    /* Reads are not trapped: only these trees can be read, less the closed paths within them. */
    bool walled;
    struct string_list readable;
    struct string_list writable; /* those of them that a rule lets the broker write in */
    struct string_list closed;
    struct string_list masked_objects;      /* "/ab/cdef...": where git would store a masked copy */
    struct string_list masked_object_files; /* of this file */

    /* The run has a pty of its own in place of each standard stream that is a terminal. */
    bool terminal;
    bool terminal_streams[3];
    struct winsize size;
    bool has_modes;
    struct termios modes;
};

/* /tmp, /var/tmp and /dev/shm, ending with NULL. */
extern const char *const plan_temporary_folders[];

/* The temporary folder that path is or lies in, or NULL. */
const char *plan_temporary_folder(const char *path);

/* Whether path lies in a folder that the plan makes the run's own. */
bool plan_is_scratch(const struct plan *plan, const char *path);

/* Whether path lies in a `private` folder, which unlike a temporary one outlives the run. */
bool plan_is_private(const struct plan *plan, const char *path);

/* Whether a NAME=VALUE points into the runner's cache. PATH, which has the agent in it, does not
 * count. */
bool plan_names_runner_cache(const struct plan *plan, const char *entry);

/* Whether the run has a system, and the path is that system's and not one that stays the host's. */
bool plan_in_system(const struct plan *plan, const char *path);

/* Whether renaming path would move something that the plan mounts. */
bool plan_pins(const struct plan *plan, const char *path);

void plan_add_replacement(struct plan *plan, const char *path, const char *content);
/* Removes what a run in flat isolation has on the host only while it lasts. */
void plan_remove_folders(const struct plan *plan);

void plan_release(struct plan *plan);
