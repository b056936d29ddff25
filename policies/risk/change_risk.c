/* change_risk.c - names the gravest setting in a change to git's, an agent's or an editor's
 * configuration. Each table has the gravest first. */
#include "policies/risk/risk.h"

#include "policies/content/document.h"
#include "policies/content/git_changes.h"
#include "policies/content/plain_values.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"

enum { MAX_PARSED_BYTES = 16 << 20, MAX_QUOTED_BYTES = 160, MAX_KEY_BYTES = 48 };

/* The gravest change so far, and how many there are in all. */
struct gravest_change {
    size_t rank;
    const char *effect;
    char *subject;
    size_t count;
};

static void gravest_release(struct gravest_change *gravest)
{
    free(gravest->subject);
}

/* Returns true if this is the gravest, and the caller is to set the subject. */
static bool note_change(struct gravest_change *gravest, size_t rank, const char *effect)
{
    gravest->count++;
    if (gravest->effect && gravest->rank <= rank)
        return false;
    free(TAKE(gravest->subject));
    gravest->rank = rank;
    gravest->effect = effect;
    return true;
}

static char *make_sentence(const char *program, const struct gravest_change *gravest)
{
    if (!gravest->effect)
        return NULL;
    AUTO_FREE char *others = string_format(" (1 of %zu changes)", gravest->count);
    return string_format("%s will %s%s: %.*s%s", program, gravest->effect,
                         gravest->count > 1 ? others : "", MAX_QUOTED_BYTES, gravest->subject,
                         strlen(gravest->subject) > MAX_QUOTED_BYTES ? "..." : "");
}

/* git's configuration. */

#define RUNS(when) "run a program outside the sandbox, " when

static const struct {
    const char *patterns; /* as git_setting_is takes them, separated by spaces */
    const char *values;   /* as value_is_one_of takes them, or NULL for all but booleans */
    const char *effect;
} git_effects[] = {
    { "core.fsmonitor", NULL, RUNS("at every git status") },
    { "filter.*.clean filter.*.smudge filter.*.process", NULL,
      RUNS("whenever it adds or checks out files") },
    { "core.pager pager.* interactive.difffilter", NULL, RUNS("whenever it shows a log or diff") },
    { "diff.external diff.*.command diff.*.textconv", NULL, RUNS("at every git diff") },
    { "core.sshcommand core.gitproxy remote.*.uploadpack remote.*.receivepack remote.*.vcs", NULL,
      RUNS("at every fetch and push") },
    { "remote.*.url remote.*.pushurl submodule.*.url", "ext::*", RUNS("at every fetch and push") },
    { "credential.helper credential.*.helper core.askpass", NULL,
      RUNS("and trust it with your passwords") },
    { "core.editor sequence.editor", NULL, RUNS("whenever you edit a message") },
    { "gpg.program gpg.*.program gpg.*.defaultkeycommand", NULL, RUNS("whenever it signs") },
    { "merge.*.driver mergetool.*.cmd difftool.*.cmd", NULL, RUNS("when you merge or compare") },
    { "hook.*.command", NULL, RUNS("as a hook") },
    { "submodule.*.update", "!*", RUNS("when you update submodules") },
    { "alias.*", "!*", RUNS("when you use this alias") },
    { "core.hookspath init.templatedir", NULL,
      "take hooks from a folder, and run them outside the sandbox" },
    { "include.path includeif.*.path", NULL,
      "obey another file too, which can name programs to run" },
    { "core.worktree", NULL, "check files out into another folder" },
    { "url.*.insteadof url.*.pushinsteadof", NULL, "send fetches and pushes to another address" },
    { "remote.*.pushurl remote.pushdefault", NULL, "send your pushes to another address" },
    { "remote.*.url submodule.*.url", NULL, "fetch from and push to another address" },
    { "http.proxy http.*.proxy remote.*.proxy", NULL, "send its traffic through a proxy" },
    { "http.sslverify http.*.sslverify", "false no off 0", "stop checking servers' certificates" },
    { "http.sslcainfo http.*.sslcainfo http.sslcapath", NULL, "trust other certificates" },
    { "remote.*.fetch", NULL, "let a fetch overwrite your own branches" },
    { "remote.*.push", NULL, "push other branches than you name" },
    { "remote.*.mirror", "true yes on 1",
      "overwrite and delete the remote's branches when you push" },
    { "alias.*", NULL, "take a new alias, which can pass any option" },
};

static bool has_effect(const struct git_setting *setting, size_t rank)
{
    const char *values = git_effects[rank].values;
    if (values ? !value_is_one_of(setting->value, values)
               : !setting->value || value_is_one_of(setting->value, "true false yes no on off 1 0"))
        return false;
    AUTO_FREE char *patterns = string_copy(git_effects[rank].patterns);
    for (char *rest = patterns, *pattern; (pattern = strsep(&rest, " "));)
        if (git_setting_is(setting, pattern))
            return true;
    return false;
}

/* With a limit, the name is cut so that a long one cannot push the value out of sight. */
static char *write_setting(const struct git_setting *setting, int limit)
{
    return string_format("%.*s.%.*s%s%.*s = %s", limit, setting->section, limit,
                         setting->subsection ?: "", setting->subsection ? "." : "", limit,
                         setting->key, setting->value ?: "true");
}

/* Notes each setting of `config` that `other` lacks. */
static void note_settings(const struct git_config *config, const struct git_config *other,
                          bool added, struct gravest_change *gravest)
{
    struct hash_table known = { 0 };
    for (size_t i = 0; i < other->count; i++) {
        AUTO_FREE char *line = write_setting(&other->items[i], -1);
        hash_table_put(&known, line, strlen(line), &known);
    }
    for (size_t i = 0; i < config->count; i++) {
        const struct git_setting *setting = &config->items[i];
        AUTO_FREE char *line = write_setting(setting, -1);
        if (git_setting_is_free(setting) || hash_table_get(&known, line, strlen(line)))
            continue;
        size_t rank = added ? 0 : COUNT_OF(git_effects);
        while (rank < COUNT_OF(git_effects) && !has_effect(setting, rank))
            rank++;
        const char *effect = rank < COUNT_OF(git_effects) ? git_effects[rank].effect
                             : added ? "obey a setting that is not known to be harmless"
                                     : "go without one of your settings";
        if (!note_change(gravest, rank, effect))
            continue;
        /* An old value may be a credential. */
        gravest->subject = added ? write_setting(setting, MAX_KEY_BYTES)
                                 : string_format("%s.%s", setting->section, setting->key);
    }
    hash_table_release(&known, NULL);
}

static char *risk_of_git_config(const struct content_change *change)
{
    AUTO_GIT_CONFIG struct git_config before = { 0 }, after = { 0 };
    AUTO(gravest_release) struct gravest_change gravest = { 0 };
    if (!git_config_parse(change->content, &after))
        return NULL;
    git_config_parse(change->bases, &before);
    note_settings(&after, &before, true, &gravest);
    if (!gravest.count)
        note_settings(&before, &after, false, &gravest);
    return make_sentence("git", &gravest);
}

static char *risk_of_git_todo(const struct content_change *change)
{
    AUTO(gravest_release) struct gravest_change gravest = { 0 };
    AUTO_FREE char *text = string_copy(buffer_text(change->content));
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " \t");
        char *command = line;
        if (value_is_one_of(strsep(&command, " \t"), "exec x") && command &&
            note_change(&gravest, 0, RUNS("if you continue the rebase yourself")))
            gravest.subject = string_copy(command);
    }
    return make_sentence("git", &gravest);
}

/* Settings in JSON and TOML. */

#define LATER "later, also outside the sandbox"

static const struct {
    const char *keys; /* one of these is in the value's key path */
    const char *effect;
} document_effects[] = {
    { "initializeCommand", "run a command on this machine before it starts the container" },
    { "mcpServers mcp_servers context_servers servers", "start an MCP server " LATER },
    { "hooks", "run a hook " LATER },
    { "tasks", "run a task " LATER },
    { "command apiKeyHelper notify runtimeExecutable", "run a program " LATER },
    { "env remoteEnv terminal.integrated.env.*",
      "set a variable that can load code or redirect traffic" },
    { "allow allowed allowedTools defaultMode approval_policy sandbox_mode trust_level autoAccept "
      "enableAllProjectMcpServers enabledMcpjsonServers",
      "do more without asking you, " LATER },
    { "base_url model_providers", "send your prompts and key to another address" },
};

struct document_walk {
    struct hash_table old_values; /* by their path and text */
    struct buffer path;
    struct gravest_change *gravest; /* NULL while the old version is walked */
    const struct node *last_counted;
};

/* What a table with a `command` runs, with its `args`. */
static char *write_command(const struct node *table)
{
    struct buffer line = { 0 };
    const struct node *parts[] = { node_member(table, "command"), node_member(table, "args") };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const struct node *word = parts[i] && parts[i]->first ? parts[i]->first : parts[i];
        for (; word && line.length <= MAX_QUOTED_BYTES; word = word == parts[i] ? NULL : word->next)
            buffer_add_format(&line, "%s%s", line.length ? " " : "", word->text ?: "");
    }
    return buffer_take(&line);
}

/* What the tables above a value say of it. */
struct value_context {
    size_t rank;
    const char *key;
    const struct node *program; /* the table whose `command` or `args` this is */
    const struct node *owner;   /* the nearest table with a `command`: all in it is one change */
};

static void visit_value(struct document_walk *walk, const struct node *node,
                        struct value_context context)
{
    buffer_add_format(&walk->path, "=%s", node->text ?: "");
    if (!walk->gravest)
        hash_table_put(&walk->old_values, walk->path.data, walk->path.length, walk);
    if (hash_table_get(&walk->old_values, walk->path.data, walk->path.length))
        return;
    struct gravest_change *gravest = walk->gravest;
    gravest->count -= context.owner && context.owner == walk->last_counted;
    walk->last_counted = context.owner;
    const char *effect = context.rank < COUNT_OF(document_effects)
                             ? document_effects[context.rank].effect
                             : "obey a new setting " LATER;
    /* Among the values of a hook or a server, the command is the most informative. */
    if (note_change(gravest, 2 * context.rank + !context.program, effect))
        gravest->subject = context.program ? write_command(context.program)
                                           : string_format("%.*s = %s", MAX_KEY_BYTES, context.key,
                                                           node->text ?: "null");
}

static void visit_node(struct document_walk *walk, const struct node *node,
                       struct value_context context)
{
    size_t length = walk->path.length;
    if (node->key) {
        buffer_add_format(&walk->path, "/%.*s", MAX_KEY_BYTES, node->key);
        context.key = node->key;
        context.program = value_is_one_of(node->key, "command args") ? context.owner : NULL;
        for (size_t rank = 0; rank < context.rank; rank++)
            if (value_is_one_of(node->key, document_effects[rank].keys))
                context.rank = rank;
    }
    if (node_member(node, "command"))
        context.owner = node;
    if (node->type != NODE_TABLE && node->type != NODE_ARRAY)
        visit_value(walk, node, context);
    for (const struct node *child = node->first; child; child = child->next)
        visit_node(walk, child, context);
    buffer_resize(&walk->path, length);
}

static char *risk_of_document(const struct content_change *change, enum document_syntax syntax)
{
    const struct obeyed_file *file = obeyed_file_find(change->path);
    AUTO_DOCUMENT struct document before = { 0 }, after = { 0 };
    if (!file || !document_parse(change->content, syntax, &after))
        return NULL;
    document_parse(change->bases, syntax, &before);
    AUTO(gravest_release) struct gravest_change gravest = { 0 };
    struct document_walk walk = { 0 };
    const struct value_context top = { COUNT_OF(document_effects), .key = "" };
    buffer_add_byte(&walk.path, '.');
    visit_node(&walk, &before.root, top);
    walk.gravest = &gravest;
    visit_node(&walk, &after.root, top);
    hash_table_release(&walk.old_values, NULL);
    buffer_release(&walk.path);
    return make_sentence(file->program, &gravest);
}

char *risk_of_change(const struct content_change *change)
{
    const char *path = change->path;
    if (change->content->length + change->bases->length > MAX_PARSED_BYTES)
        return NULL;
    bool is_git_config = change->format == FORMAT_GIT_CONFIG || text_ends(path, "/.gitconfig") ||
                         text_ends(path, "/.git/config") || text_ends(path, "/.config/git/config");
    if (is_git_config)
        return risk_of_git_config(change);
    if (change->format == FORMAT_GIT_TODO)
        return risk_of_git_todo(change);
    if (text_ends(path, ".toml"))
        return risk_of_document(change, SYNTAX_TOML);
    if (text_ends(path, ".json") || text_ends(path, ".code-workspace"))
        return risk_of_document(change, SYNTAX_LOOSE_JSON);
    return NULL;
}
