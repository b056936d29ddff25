/* policy_builder.h - makes a policy from lines. The caller reads the files and answers questions
 * about the machine; nothing here does. */
#pragma once

#include "policies/policy.h"
#include "share/base/arena.h"
#include "share/base/error.h"

/* Of two settings about one thing, that of the earlier layer counts. */
enum layer { LAYER_COMMAND_LINE, LAYER_PROJECT, LAYER_USER, LAYER_PROFILE, LAYER_BASE };

struct line {
    const char *text;
    const char *origin;
    enum layer layer;
    unsigned depth; /* of includes; the line that is less deep counts */
    bool shipped;   /* gatehouse wrote it */
    bool untrusted; /* it counts only as far as it tightens */

    /* Of a saved rule. */
    const char *reason;
    int64_t id;
    int64_t created_ms;
};

/* Owns its lines' text. A zeroed struct is empty. */
struct lines {
    struct line *items;
    size_t count;
    struct arena text;
};

#define AUTO_LINES AUTO(lines_release)

void lines_add(struct lines *lines, const struct line *line);
void lines_add_all(struct lines *lines, const struct lines *more);
void lines_release(struct lines *lines);

/* Adds each line of a file that says something, as like says. The origin of one that is not shipped
 * gets its line number. */
int lines_split(struct lines *lines, const char *text, size_t size, const struct line *like,
                struct error *error);

/* Paths are absolute and resolved. */
struct policy_env {
    const char *home;
    const char *workspace;
    const char *git_dir; /* both may be NULL */
    const char *git_common_dir;
    char *const *environment;     /* for other variables; may be NULL */
    struct string_list forbidden; /* gatehouse's own folders */

    /* 1 with a symlink's text, which the caller frees; 0 for another file; negative where there is
     * nothing. May be NULL. */
    int (*read_link)(const char *path, char **text);
};

/* `include` lines are the caller's to follow. A malformed line fails with its origin and cause.
 * Warnings, which may be NULL, get such things as a rule that can never win. */
int policy_build(const struct policy_env *facts, const struct lines *lines, struct policy **policy,
                 struct string_list *warnings, struct error *error);

#define AUTO_POLICY AUTO(policy_release)
void policy_release(struct policy **policy);

/* The lines in force, without their comments; NULL after the last. */
const struct line *policy_line_at(const struct policy *policy, size_t index);

/* Whether a line can only take something away, so that it needs no trust. */
bool line_tightens(const char *text);
