/* parse_path.c - reads path patterns, and indexes each as written and with symlinks resolved. */
#include "policies/parse/parse_internal.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

enum { MAX_LINKS = 40 };

static bool is_named(struct glob name, const char *text)
{
    return name.size == strlen(text) && memcmp(name.bytes, text, name.size) == 0;
}

/* Appends the names of rest to path, removing . and .. lexically. The path must have room for a
 * slash and all of rest. */
static int add_names(struct policy_builder *builder, struct glob rest, char *path, size_t *size,
                     bool *exact)
{
    for (struct glob name; glob_next_name(&rest, &name);) {
        *exact = is_named(name, ".");
        if (name.size > 2 && glob_is_wild(name) && memmem(name.bytes, name.size, "\0", 2))
            return builder_error(builder, "** stands alone between slashes, as in **/*.pem");
        if (is_named(name, "..")) {
            if (glob_is_wild((struct glob){ path, *size }))
                return builder_error(builder, ".. cannot follow a wildcard");
            while (*size && path[--*size] != '/')
                continue;
        } else if (!*exact) {
            path[(*size)++] = '/';
            memcpy(path + *size, name.bytes, name.size);
            *size += name.size;
        }
    }
    return 0;
}

int parse_path_pattern(struct policy_builder *builder, const struct policy_token *word,
                       struct clause *clause)
{
    /* People quote patterns from habit. In a guard a quoted * is still a wildcard, or the guard
     * would silently match nothing. */
    struct glob rest = clause->rule->verdict == VERDICT_ALLOW ? word->glob : word->loose;
    const char *text = word->text;
    const char *base = "";
    if (text_equal(text, "~") || text_starts(text, "~/")) {
        base = builder->env->home;
        rest = (struct glob){ rest.bytes + 1, rest.size - 1 };
    } else if (text_equal(text, ".") || text_starts(text, "./") || text_starts(text, "../")) {
        base = builder->env->workspace;
    } else if (*text != '/' && !(rest.size >= 2 && !rest.bytes[0] && !rest.bytes[1]) &&
               !(*text == '@' && clause->rule->kind == KIND_CONNECT)) {
        return builder_error(builder,
                             "`%.200s` is not a full path: start with / or ~/, with ./ for the "
                             "workspace, or with **/ for anywhere",
                             text);
    }
    size_t size = text_equal(base, "/") ? 0 : strlen(base);
    char *path = memcpy(builder_new(builder, size + rest.size + 2), base, size);
    if (add_names(builder, rest, path, &size, &clause->exact) < 0)
        return -EINVAL;
    clause->exact &= !text_equal(text, ".") && !text_equal(text, "./");
    path[size] = 0;
    clause->pattern = size ? (struct glob){ path, size } : glob_of("/");
    return 0;
}

/* The size of the part before the first name that has a wildcard. */
static size_t anchor_size(struct glob pattern)
{
    size_t size = strlen(pattern.bytes);
    return size == pattern.size ? size : (size_t)(path_name(pattern.bytes) - pattern.bytes) - 1;
}

static void add_path_rule(struct policy_builder *builder, const struct clause *clause)
{
    struct policy *policy = builder->policy;
    size_t count = policy->path_rule_count++;
    if ((count & (count - 1)) == 0)
        policy->path_rules =
            memory_resize(policy->path_rules, count * 2 + 1, sizeof *policy->path_rules);
    struct glob anchor = { clause->pattern.bytes, anchor_size(clause->pattern) ?: 1 };
    policy->path_rules[count] = (struct path_rule){
        .rule = clause->rule,
        .anchor = anchor.size == clause->pattern.size ? anchor.bytes
                                                      : builder_glob(builder, anchor).bytes,
        .literal = !glob_is_wild(clause->pattern) && !clause->exact,
    };
}

static void index_clause(struct policy_builder *builder, struct clause *clause)
{
    struct policy *policy = builder->policy;
    const struct rule *rule = clause->rule;
    if (clause->is_actor)
        return;
    if (rule->kind == KIND_EXEC) {
        parse_command_index(builder, clause);
        return;
    }
    clause->above_home = rule->shipped && rule->kind == KIND_READ &&
                         path_within(policy->home, clause->pattern.bytes);
    struct path_trie *trie = rule->kind == KIND_CONNECT ? &policy->sockets : &policy->files;
    path_trie_add(trie, clause);
    if (builder->env->ignores_case && rule->verdict != VERDICT_ALLOW && !rule->declines)
        path_trie_add_folded(trie, clause);
    if (!rule->own && !rule->declines)
        add_path_rule(builder, clause);
}

void parse_path_index(struct policy_builder *builder, struct clause *clause)
{
    index_clause(builder, clause);
    /* Other users may write in the folders above a workspace, so an `allow` for $PARENTS does
     * not follow symlinks. */
    if (!builder->parent || (clause->rule->verdict != VERDICT_ALLOW && !clause->rule->masks))
        pointer_list_add(&builder->paths, clause);
}

struct link_lookup {
    int result;
    const char *text;
};

/* Calls read_link on the first size bytes of the path, and caches the result. */
static const struct link_lookup *read_link_cached(struct policy_builder *builder, char *path,
                                                  size_t size)
{
    AUTO_FREE char *text = NULL;
    struct link_lookup *link = builder_new(builder, sizeof *link);
    char next = path[size];
    path[size] = 0;
    link->result = builder->env->read_link(path, &text);
    path[size] = next;
    link->text = link->result > 0 ? builder_copy(builder, text) : NULL;
    hash_table_put(&builder->links, path, size, link);
    return link;
}

/* Returns the first component within size that is a symlink or is missing, else the last, and
 * sets *end to its end. A prefix is cached only if all above it are neither, so the walk can
 * resume at the longest cached prefix. */
static const struct link_lookup *walk(struct policy_builder *builder, char *path, size_t size,
                                      size_t *end)
{
    static const struct link_lookup root = { 0 };
    const struct link_lookup *link = NULL;
    for (*end = size; *end && !(link = hash_table_get(&builder->links, path, *end));)
        *end = (size_t)((char *)memrchr(path, '/', *end) - path);
    for (link = link ?: &root; link->result == 0 && *end < size;
         link = read_link_cached(builder, path, *end))
        *end = (size_t)(strchrnul(path + *end + 1, '/') - path);
    return link;
}

/* Replaces the first symlink in the path by its text, and returns the link's own path; else NULL.
 * Links in /proc and /dev are not followed, since their targets differ between processes. */
static char *follow_first(struct policy_builder *builder, char **path, bool last_too)
{
    if (**path != '/' || path_within(*path, "/proc") || path_within(*path, "/dev"))
        return NULL;
    size_t end, size = last_too ? strlen(*path) : (size_t)(strrchr(*path, '/') - *path);
    const struct link_lookup *link = walk(builder, *path, size, &end);
    if (link->result <= 0)
        return NULL;
    char *walked = memory_copy(*path, end);
    AUTO_FREE char *folder = path_parent(walked);
    AUTO_FREE char *joined = string_format("%s%s", link->text, *path + end);
    free(*path);
    *path = path_clean(folder, joined);
    return walked;
}

static bool is_runs_link(struct policy_builder *builder, const char *link)
{
    bool is_runs = policy_run_can_replace(builder->policy, link);
    builder->policy->met_runs_link |= is_runs;
    return is_runs;
}

/* An `allow` does not follow a link that a run could have made: that run would choose what the
 * next may touch. */
static char *resolve(struct policy_builder *builder, const struct clause *clause, size_t size,
                     bool *by_runs_link)
{
    AUTO_FREE char *path = memory_copy(clause->pattern.bytes, size);
    for (int links = 0; links < MAX_LINKS; links++) {
        AUTO_FREE char *link = follow_first(builder, &path, !clause->exact);
        if (!link)
            return links ? TAKE(path) : NULL;
        *by_runs_link |= clause->rule->masks && is_runs_link(builder, link);
        if (clause->rule->verdict != VERDICT_ALLOW || !is_runs_link(builder, link))
            continue;
        if (clause->rule->kind != KIND_EXEC && !clause->is_actor)
            builder_warn(builder, clause->rule,
                         "does not follow %s, a symlink that a run can change; name its target",
                         link);
        break;
    }
    return NULL;
}

const char *parse_path_real(struct policy_builder *builder, const char *given)
{
    AUTO_FREE char *path = path_clean("/", given);
    for (int links = 0; links < MAX_LINKS && builder->env->read_link; links++) {
        AUTO_FREE char *link = follow_first(builder, &path, true);
        if (!link || is_runs_link(builder, link))
            return link ? NULL : builder_copy(builder, path);
    }
    return NULL;
}

static void add_resolved(struct policy_builder *builder, struct clause *clause)
{
    size_t size = anchor_size(clause->pattern);
    bool by_runs_link = false;
    AUTO_FREE char *real = resolve(builder, clause, size, &by_runs_link);
    if (!real)
        return;
    AUTO_BUFFER struct buffer path = { 0 };
    buffer_add_text(&path, text_equal(real, "/") && size < clause->pattern.size ? "" : real);
    buffer_add(&path, clause->pattern.bytes + size, clause->pattern.size - size);
    struct clause *copy = builder_new(builder, sizeof *copy);
    *copy = *clause;
    copy->pattern = builder_glob(builder, (struct glob){ path.data, path.length });
    /* A `mask` line also allows, so through such a link it only asks. */
    if (by_runs_link) {
        struct rule *guard = builder_new(builder, sizeof *guard);
        *guard = *clause->rule;
        guard->masks = false;
        copy->rule = guard;
    }
    if (clause->is_actor) {
        clause->next = copy;
        return;
    }
    index_clause(builder, copy);
    pointer_list_add(&builder->resolved, copy);
}

void parse_path_follow_links(struct policy_builder *builder)
{
    /* Write rules go first, since they determine which symlinks a run could have made. */
    for (int pass = 0; pass < 2 && builder->env->read_link; pass++)
        for (size_t i = 0; i < builder->paths.count; i++) {
            struct clause *clause = builder->paths.items[i];
            if ((clause->rule->kind == KIND_WRITE && !clause->is_actor) == (pass == 0))
                add_resolved(builder, clause);
        }
}

/* Whether the pattern's literal part has all of its ?, [ and { and names a file that exists. */
static bool exists_as_written(const struct policy_builder *builder, const struct clause *clause)
{
    size_t size = anchor_size(clause->pattern);
    AUTO_FREE char *anchor = memory_copy(clause->pattern.bytes, size);
    AUTO_FREE char *rest =
        glob_text((struct glob){ clause->pattern.bytes + size, clause->pattern.size - size });
    AUTO_FREE char *link = NULL;
    return !strpbrk(rest, "?[{") && builder->env->read_link &&
           builder->env->read_link(anchor, &link) >= 0;
}

/* Such a rule does not spell out its paths, so it overrides no guard on one of them. */
static int add_folders_of(struct policy_builder *builder, struct rule *rule, const char *name)
{
    if (!policy_is_folder_name(name))
        return builder_error(builder, "after `folders-of` comes a program's name, without a path");
    rule->yields = rule->verdict == VERDICT_ALLOW;
    for (const char *const *start = policy_folder_starts; *start; start++) {
        AUTO_FREE char *below = string_format("%s%s", *start, name);
        AUTO_FREE char *path = path_join(builder->env->home, below);
        struct clause *clause = builder_clause(builder, rule, builder_glob(builder, glob_of(path)));
        clause->only_folder = true;
        parse_path_index(builder, clause);
        pointer_list_add(&builder->shadow_checks, clause);
    }
    return 0;
}

int parse_path_rule(struct policy_builder *builder, struct rule *rule,
                    const struct policy_token *words, size_t count)
{
    for (; count > 1 && rule->verdict == VERDICT_ASK; count--) {
        if (text_equal(words[count - 1].text, "--except-packages"))
            rule->except_packages = true;
        else if (text_equal(words[count - 1].text, "--if-credential") && rule->kind == KIND_READ)
            rule->if_credential = true;
        else
            break;
    }
    if (count == 2 && rule->verdict == VERDICT_ALLOW && rule->kind == KIND_READ &&
        text_equal(words[1].text, "--this-run")) {
        rule->this_run = true;
        count--;
    }
    if (count == 2 && strcasecmp(words->text, "folders-of") == 0)
        return add_folders_of(builder, rule, words[1].text);
    if (count != 1)
        return builder_error(builder, "give one path, in quotes if it has spaces");
    struct clause *clause = builder_clause(builder, rule, glob_of(""));
    if (parse_path_pattern(builder, words, clause) < 0)
        return -EINVAL;
    if (rule->verdict == VERDICT_ALLOW && glob_is_wild(words->loose) && !glob_is_wild(words->glob))
        builder_warn(builder, rule, "has its * in quotes, where it is a plain star");
    if (builder->warnings && strpbrk(words->text, "?[{") && !exists_as_written(builder, clause))
        parse_warn_of_pattern(builder, rule, words, true);
    parse_path_index(builder, clause);
    pointer_list_add(&builder->shadow_checks, clause);
    return 0;
}
