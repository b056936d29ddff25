/* git_state_changes.c - the files that link git's folders, and those of a stopped rebase or
 * cherry-pick. */
#include "policies/content/git_changes.h"

#include "policies/content/git_config.h"
#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* git runs any other name as the program git-merge-NAME. */
#define STRATEGIES "ort recursive resolve octopus ours subtree"

#define STRATEGY_OPTIONS                                                                           \
    "ours theirs patience histogram diff-algorithm=* ignore-space-change ignore-all-space "        \
    "ignore-space-at-eol ignore-cr-at-eol renormalize no-renormalize no-renames find-renames "     \
    "find-renames=* rename-threshold=* subtree subtree=*"

#define APPLY_OPTIONS "whitespace=* ignore-whitespace ignore-space-change reject C* p*"

#define TODO_COMMANDS                                                                              \
    "pick p revert reword r edit e squash s fixup f break b drop d label l reset t merge m "       \
    "update-ref u noop"

const char *git_folder_rest(const struct content_change *change, const char *path)
{
    const char *rest = NULL;
    if (change->git_common_dir && path_within(path, change->git_common_dir)) {
        rest = path + strlen(change->git_common_dir);
    } else if (path_within(path, change->workspace)) {
        const char *at = path + strlen(change->workspace);
        for (; !rest && (at = strstr(at, "/.git")); at++)
            if (path_within(at, "/.git"))
                rest = at + strlen("/.git");
    }
    return rest && *rest ? rest + 1 : rest;
}

bool git_rest_is_submodule(const char *rest)
{
    if (rest && text_starts(rest, "worktrees/")) {
        rest = strchr(rest + strlen("worktrees/"), '/');
        rest = rest ? rest + 1 : NULL;
    }
    return rest && text_starts(rest, "modules/");
}

static bool is_in_worktrees(const char *folder)
{
    AUTO_FREE char *parent = path_parent(folder);
    return text_equal(path_name(parent), "worktrees");
}

/* The content without its final newline. The caller frees it. */
static char *only_line(const struct buffer *content)
{
    const char *text = buffer_text(content);
    return memory_copy(text, content->length - text_ends(text, "\n"));
}

bool git_link_is_harmless(const struct content_change *change)
{
    AUTO_FREE char *line = only_line(change->content);
    if (!text_starts(line, "gitdir: "))
        return false;
    AUTO_FREE char *folder = path_parent(change->path);
    AUTO_FREE char *target = value_as_path(folder, line + strlen("gitdir: "));
    const char *rest = target ? git_folder_rest(change, target) : NULL;
    if (git_rest_is_submodule(rest))
        return true;
    return rest && text_starts(rest, "worktrees/") && !strchr(rest + strlen("worktrees/"), '/');
}

bool git_commondir_is_harmless(const struct content_change *change)
{
    AUTO_FREE char *line = only_line(change->content);
    AUTO_FREE char *folder = path_parent(change->path);
    AUTO_FREE char *common = path_clean(folder, "../..");
    const char *rest = git_folder_rest(change, common);
    return text_equal(line, "../..") && is_in_worktrees(folder) &&
           (text_equal(rest, "") || git_rest_is_submodule(rest));
}

/* As `git clone --shared` writes it. Any other path in the workspace could lead through a symlink.
 */
bool git_alternates_are_harmless(const struct content_change *change)
{
    AUTO_FREE char *line = only_line(change->content);
    AUTO_FREE char *target = *line == '/' ? value_as_path("/", line) : NULL;
    if (change->bases[0].length || !target || !change->git_common_dir)
        return false;
    AUTO_FREE char *own = path_join(change->git_common_dir, "objects");
    return text_equal(target, own);
}

static bool has_line(const struct buffer *text, const char *line)
{
    AUTO_FREE char *padded = string_format("\n%s\n", buffer_text(text));
    AUTO_FREE char *wanted = string_format("\n%s\n", line);
    return strstr(padded, wanted);
}

/* Every command is a word in lower case, so a line that starts with punctuation is a comment or an
 * error, whatever core.commentChar is. */
static bool todo_line_runs_nothing(const char *line)
{
    line += strspn(line, " \t");
    AUTO_FREE char *command = memory_copy(line, strcspn(line, " \t\r"));
    return !*line || text_equal(line, "\r") || strchr("#;@!$%^&|:/", *line) ||
           value_is_one_of(command, TODO_COMMANDS);
}

bool git_todo_is_harmless(const struct content_change *change)
{
    AUTO_FREE char *copy = string_copy(buffer_text(change->content));
    const char *last_trusted = NULL; /* --exec repeats one line after every commit */
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        if (todo_line_runs_nothing(line) || text_equal(line, last_trusted))
            continue;
        bool trusted = false;
        for (size_t i = 0; !trusted && i < change->base_count; i++)
            trusted = has_line(&change->bases[i], line);
        if (!trusted)
            return false;
        last_trusted = line;
    }
    return true;
}

static bool is_key_id(const char *value)
{
    return value && (!*value || (value_is_made_of(value, "@._+-") && *value != '-'));
}

static bool is_option(const char *value, const char *choices)
{
    return value_is_made_of(value, "=-_%./") && value_is_one_of(value, choices);
}

static bool sequencer_option_runs_nothing(const struct git_setting *option)
{
    if (option->ambiguous || !git_setting_is(option, "options.*"))
        return false;
    if (text_equal(option->key, "strategy"))
        return value_is_one_of(option->value, STRATEGIES);
    if (text_equal(option->key, "strategy-option"))
        return is_option(option->value, STRATEGY_OPTIONS);
    if (text_equal(option->key, "gpg-sign"))
        return is_key_id(option->value);
    return value_is_made_of(option->value, "") &&
           value_is_one_of(option->key,
                           "no-commit edit allow-empty allow-empty-message keep-redundant-commits "
                           "drop-redundant-commits signoff record-origin allow-ff mainline "
                           "allow-rerere-auto default-msg-cleanup");
}

/* git adds one option at a time, so one that was approved stays while others follow. */
static bool has_option(const struct git_config *options, const struct git_setting *option)
{
    AUTO_FREE char *name = string_format("options.%s", option->key);
    return !option->ambiguous && option->value && git_setting_is(option, name) &&
           text_equal(git_config_value(options, name), option->value);
}

bool git_sequencer_options_are_harmless(const struct content_change *change)
{
    AUTO_GIT_CONFIG struct git_config before = { 0 }, after = { 0 };
    if (!git_config_parse(change->bases, &before) || !git_config_parse(change->content, &after))
        return false;
    for (size_t i = 0; i < after.count; i++)
        if (!sequencer_option_runs_nothing(&after.items[i]) &&
            !has_option(&before, &after.items[i]))
            return false;
    return true;
}

/* Versions of git write --ours, '--ours' or "ours". */
static bool are_options(char *line, const char *choices)
{
    for (char *word; (word = strsep(&line, " "));) {
        size_t length = strlen(word);
        if (length > 2 && strchr("'\"", *word) && word[length - 1] == *word) {
            word[length - 1] = 0;
            word++;
        }
        if (length && !is_option(word + strspn(word, "-"), choices))
            return false;
    }
    return true;
}

bool git_strategy_is_harmless(const struct content_change *change)
{
    AUTO_FREE char *line = only_line(change->content);
    const char *name = path_name(change->path);
    if (text_equal(name, "strategy"))
        return !*line || value_is_one_of(line, STRATEGIES);
    if (text_equal(name, "gpg_sign_opt"))
        return !*line || (text_starts(line, "-S") && is_key_id(line + strlen("-S")));
    return are_options(line, text_equal(name, "apply-opt") ? APPLY_OPTIONS : STRATEGY_OPTIONS);
}
