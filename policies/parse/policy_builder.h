/* policy_builder.h - compiles lines into a policy. It does no I/O: the caller reads the files
 * and describes the machine in a policy_env. */
#pragma once

#include "policies/policy.h"
#include "share/base/arena.h"
#include "share/base/error.h"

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

/* Adds each line of a file that is not blank or a comment, with the other fields copied from
 * like. Unless the file is shipped, the origin gets the line number. */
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
    bool ignores_case;            /* so guards on paths must ignore it too */
    bool keeps_secrets;           /* only the base profile's own lines may lift an `ask read` */

    /* 1 with a symlink's text, which the caller frees; 0 for another file; negative where there is
     * nothing. May be NULL. */
    int (*read_link)(const char *path, char **text);
};

/* `include` lines are the caller's to follow. A malformed line fails with its origin and cause.
 * Warnings, which may be NULL, get such things as a rule that can never win. */
int policy_build(const struct policy_env *env, const struct lines *lines, struct policy **policy,
                 struct string_list *warnings, struct error *error);

/* Adds lines to a policy that no other thread uses yet. This shortens a run's start, since it costs
 * about a third of policy_build. Returns false if the result could differ from policy_build's; the
 * caller must then release the policy and build it from all the lines.
 */
bool policy_extend(const struct policy_env *env, const struct lines *lines, struct policy *policy);

/* What an agent's variable such as $CLAUDE_DIR stands for; NULL for another name. The caller frees
 * it. */
char *policy_agent_folder(const struct policy_env *env, const char *name);

typedef void allow_visitor(const struct rule *rule, const struct request *request, void *data);

/* Visits each `allow` among the lines with the request that its text spells out, and again for a
 * path that resolves to another. The rule overrides any `ask` that matches that request.
 */
int policy_each_allow(const struct policy_env *env, const struct lines *lines, allow_visitor *visit,
                      void *data, struct error *error);

/* One word of a line without its quotes and with its variables put in, which the caller frees.
 * NULL if a variable is unset or the word is malformed. */
char *policy_expand_word(const struct policy_env *env, const char *word);

/* Whether a line can only restrict a run, so that it needs no trust. */
bool line_tightens(const char *text);
