/* settings.h - the policy lines that are not rules. Where two lines set the same thing, only the
 * winner is here. Everything lives as long as its policy. */
#pragma once

#include "policies/policy.h"

enum limit {
    LIMIT_MEMORY,    /* bytes */
    LIMIT_PROCESSES, /* processes and threads */
    LIMIT_CPU,       /* thousandths of a core */
    LIMIT_TIME,      /* milliseconds */
    LIMIT_DISK,      /* bytes */
    LIMIT_BANDWIDTH, /* bytes a second */
    LIMIT_JOURNAL,   /* bytes of undo journal */
    LIMIT_COUNT,
};

/* host NAME ADDRESS */
struct host_setting {
    const char *name;
    const char *address;
};

/* secret NAME HOST... [--file PATH | --command WORD...]; with neither, gatehouse's own $NAME */
struct secret_setting {
    const char *name;
    struct string_list hosts; /* patterns */
    const char *file;
    struct string_list command;
};

/* publish PORT | HOST:RUN | auto | auto:RUN */
struct publish_setting {
    uint16_t host_port; /* 0: any free one */
    uint16_t run_port;  /* 0: every port that the run comes to listen on */
};

/* private FOLDER [VARIABLE] */
struct private_setting {
    const char *path;
    const char *variable; /* set to a substitute path if mounting is impossible */
    bool if_possible;     /* the line is left out if mounting is impossible */
};

/* agent PROGRAM [PACKAGE] [--except SUBCOMMAND...] */
struct agent_setting {
    const char *profile; /* the name of the profile or file that has the line */
    const char *program;
    const char *package; /* npm's name for it, or NULL */
    struct string_list excepted;
};

/* arguments WORD..., or auto [NAME=VALUE]... WORD... One line of each kind is kept for each
 * profile. */
struct arguments_setting {
    const char *profile;
    bool automatic; /* an `auto` line */
    unsigned rank;  /* of those that apply to a program, the lowest wins */
    struct string_list variables;
    struct string_list words;
};

/* When a service counts as ready. */
enum readiness { READY_LISTENING, READY_PORT, READY_CHECK, READY_AT_ONCE };

/* setup [OPTION...] COMMAND, or service [OPTION...] COMMAND */
struct startup_setting {
    const char *origin;
    const char *command;     /* as written */
    const char *const *argv; /* ends with NULL */
    unsigned stage;          /* what the lines are sorted by */
    bool is_service;
    bool always;     /* a `setup` for every run, and not only for one in a new workspace */
    bool may_fail;   /* a `setup` whose failure is only reported */
    bool background; /* a `setup` that may fail and is not waited for */

    /* For a service. */
    const char *name; /* from --name, or NULL */
    enum readiness ready;
    uint16_t port;
    const char *check;  /* a shell command */
    int64_t timeout_ms; /* 0: not given */
};

struct settings {
    struct string_list env;         /* NAME=VALUE, or a NAME (which may have *) to pass through */
    struct string_list agent_env;   /* the names among those whose line ends in --by agent */
    struct string_list command_env; /* NAME=VALUE of the lines that end in --by commands */
    bool all_are_agent;             /* agent-only off */
    struct string_list notify;
    struct string_list undo_skipped; /* undo skip PATH */
    bool quiet_refusals;             /* refusals quiet */
    bool no_prompts;                 /* prompts off */
    bool no_hooks;                   /* hooks off */
    bool no_undo;                    /* undo off */
    bool outside;                    /* outside ask */
    int64_t limits[LIMIT_COUNT];     /* 0: none */
    struct agent_setting *agents;
    size_t agent_count;
    struct arguments_setting *arguments;
    size_t arguments_count;
    struct host_setting *hosts;
    size_t host_count;
    struct secret_setting *secrets;
    size_t secret_count;
    struct publish_setting *published;
    size_t published_count;
    struct private_setting *privates;
    size_t private_count;
    const char *system;              /* system NAME, or NULL */
    struct string_list copies;       /* copy PATH..., relative to the workspace */
    struct startup_setting *startup; /* in the order in which they start */
    size_t startup_count;
};

const struct settings *policy_settings(const struct policy *policy);

bool settings_have_agent(const struct settings *settings, const char *program);

static inline bool startup_setting_applies(const struct startup_setting *line, bool new_workspace)
{
    return line->is_service || line->always || new_workspace;
}

/* Whether a run has a `setup` or `service` line to start before its command. */
bool settings_start_any(const struct settings *settings, bool new_workspace);

/* Whether a run gives its agent other rights than the commands that the agent starts. */
static inline bool settings_separate_agent(const struct settings *settings)
{
    return settings->agent_count && !settings->all_are_agent;
}

/* One way of writing a path rule's pattern: as written, or as resolved. */
struct path_rule {
    const struct rule *rule;
    const char *anchor; /* the part before any wildcard; "/" if the pattern starts with one */
    bool literal;       /* the anchor is the whole pattern */
};

/* The read, write and Unix socket rules, for planning the sandbox's mounts. */
const struct path_rule *policy_path_rules(const struct policy *policy, size_t *count);

enum verdict policy_default(const struct policy *policy, enum kind kind);

const char *limit_name(enum limit limit);
