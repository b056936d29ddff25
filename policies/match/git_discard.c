#include "policies/match/git_discard.h"

#include "policies/content/plain_values.h"
#include "policies/match/argv.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

enum git_option {
    GIT_OPTION_OTHER,
    GIT_OPTION_HELP,
    GIT_OPTION_FORCE,
    GIT_OPTION_PATCH,
    GIT_OPTION_NEW_BRANCH,
    GIT_OPTION_PATHS_FROM_FILE,
    GIT_OPTION_NO_OVERLAY,
    GIT_OPTION_SOURCE,
    GIT_OPTION_STAGED,
    GIT_OPTION_WORKTREE,
    GIT_OPTION_HARD,
    GIT_OPTION_MERGE,
    GIT_OPTION_ABORT,
    GIT_OPTION_ALL,
    GIT_OPTION_ELSEWHERE, /* it writes under other names */
    GIT_OPTION_EXPIRE,
    GIT_OPTION_DELETE,
    GIT_OPTION_DRY_RUN,
    GIT_OPTION_NO_DRY_RUN,
    GIT_OPTION_SELECTS, /* clean's -d, -x, -X and -e */
    GIT_OPTION_COUNT,
};

/* The options that matter here, and all that take a value. */
static const struct git_option_spec {
    const char *subcommands; /* NULL for all */
    const char *name;
    char letter;
    bool takes_value;
    enum git_option option;
} option_specs[] = {
    { NULL, "help", 'h', false, GIT_OPTION_HELP },
    { "checkout switch clean checkout-index rm mv worktree submodule--helper", "force", 'f', false,
      GIT_OPTION_FORCE },
    { "switch", "discard-changes", 0, false, GIT_OPTION_FORCE },
    { "checkout restore", "patch", 'p', false, GIT_OPTION_PATCH },
    { "checkout", NULL, 'b', true, GIT_OPTION_NEW_BRANCH },
    { "checkout", NULL, 'B', true, GIT_OPTION_NEW_BRANCH },
    { "switch", "create", 'c', true, GIT_OPTION_NEW_BRANCH },
    { "switch", "force-create", 'C', true, GIT_OPTION_NEW_BRANCH },
    { "checkout switch", "orphan", 0, true, GIT_OPTION_NEW_BRANCH },
    { "checkout restore switch", "conflict", 0, true, GIT_OPTION_OTHER },
    { "checkout restore rm", "pathspec-from-file", 0, true, GIT_OPTION_PATHS_FROM_FILE },
    { "checkout", "no-overlay", 0, false, GIT_OPTION_NO_OVERLAY },
    { "restore", "source", 's', true, GIT_OPTION_SOURCE },
    { "restore", "staged", 'S', false, GIT_OPTION_STAGED },
    { "restore", "worktree", 'W', false, GIT_OPTION_WORKTREE },
    { "reset", "hard", 0, false, GIT_OPTION_HARD },
    { "reset", "merge", 0, false, GIT_OPTION_MERGE },
    { "read-tree", "reset", 0, false, GIT_OPTION_HARD },
    { "read-tree", NULL, 'u', false, GIT_OPTION_WORKTREE },
    { "checkout-index reflog", "all", 'a', false, GIT_OPTION_ALL },
    { "checkout-index", "stdin", 0, false, GIT_OPTION_PATHS_FROM_FILE },
    { "checkout-index", "prefix", 0, true, GIT_OPTION_ELSEWHERE },
    { "checkout-index", "temp", 0, false, GIT_OPTION_ELSEWHERE },
    { "checkout-index", "stage", 0, true, GIT_OPTION_OTHER },
    { "rm", "cached", 0, false, GIT_OPTION_STAGED },
    { "merge rebase am", "abort", 0, false, GIT_OPTION_ABORT },
    { "rebase am", "skip", 0, false, GIT_OPTION_ABORT },
    { "reflog", "expire", 0, true, GIT_OPTION_EXPIRE },
    { "reflog", "expire-unreachable", 0, true, GIT_OPTION_EXPIRE },
    { "update-ref", NULL, 'd', false, GIT_OPTION_DELETE },
    { "update-ref", NULL, 'm', true, GIT_OPTION_OTHER },
    { "clean read-tree rm mv reflog", "dry-run", 'n', false, GIT_OPTION_DRY_RUN },
    { "clean read-tree rm mv", "no-dry-run", 0, false, GIT_OPTION_NO_DRY_RUN },
    { "clean", NULL, 'd', false, GIT_OPTION_SELECTS },
    { "clean", NULL, 'x', false, GIT_OPTION_SELECTS },
    { "clean", NULL, 'X', false, GIT_OPTION_SELECTS },
    { "clean", "exclude", 'e', true, GIT_OPTION_SELECTS },
};

struct git_arguments {
    const char *subcommand;
    char *const *next;
    bool has[GIT_OPTION_COUNT];
    const char *operands[2]; /* the first ones before any `--` */
    size_t operand_count;
    const char *last_operand;
    bool has_separator;
    struct git_discard *discard; /* its paths get every operand */
};

static const char *take_word(struct git_arguments *arguments)
{
    return *arguments->next ? *arguments->next++ : NULL;
}

/* git takes any start of a long name, and fails if that is ambiguous. */
static const struct git_option_spec *find_option(const char *subcommand, char letter,
                                                 const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(option_specs); i++) {
        const struct git_option_spec *spec = &option_specs[i];
        bool matches = letter ? spec->letter == letter
                              : spec->name && length && strncmp(spec->name, name, length) == 0;
        if (matches && (!spec->subcommands || value_is_one_of(subcommand, spec->subcommands)))
            return spec;
    }
    return NULL;
}

/* attached is the value if that is in the option's own word. */
static void note_option(struct git_arguments *arguments, const struct git_option_spec *spec,
                        const char *attached)
{
    struct git_discard *discard = arguments->discard;
    const char *value = spec->takes_value ? attached ?: take_word(arguments) : NULL;
    arguments->has[spec->option] = true;
    if (spec->option == GIT_OPTION_NO_DRY_RUN)
        arguments->has[GIT_OPTION_DRY_RUN] = false;
    if (spec->option == GIT_OPTION_SOURCE)
        discard->source = value;
    if (spec->option == GIT_OPTION_ELSEWHERE && value && !value[strspn(value, "./")])
        arguments->has[GIT_OPTION_ELSEWHERE] = false;
    /* With a second -f, clean also removes nested repositories. */
    if (spec->option == GIT_OPTION_SELECTS || (spec->option == GIT_OPTION_FORCE && spec->letter))
        string_list_give(&discard->clean_options,
                         string_format("-%c%s", spec->letter, value ?: ""));
}

static void read_option(struct git_arguments *arguments, const char *word)
{
    const struct git_option_spec *spec;
    if (word[1] == '-') {
        const char *equals = strchr(word, '=');
        if ((spec = find_option(arguments->subcommand, 0, word + 2, strcspn(word + 2, "="))))
            note_option(arguments, spec, equals ? equals + 1 : NULL);
        return;
    }
    for (const char *letter = word + 1; *letter; letter++) {
        if (!(spec = find_option(arguments->subcommand, *letter, NULL, 0)))
            continue;
        note_option(arguments, spec, letter[1] ? letter + 1 : NULL);
        if (spec->takes_value)
            return;
    }
}

static void read_arguments(struct git_arguments *arguments)
{
    bool options_ended = false;
    for (const char *word; (word = take_word(arguments));) {
        if (!arguments->has_separator && text_equal(word, "--")) {
            options_ended = arguments->has_separator = true;
        } else if (!options_ended && text_equal(word, "--end-of-options")) {
            options_ended = true;
        } else if (!options_ended && word[0] == '-' && word[1]) {
            read_option(arguments, word);
        } else {
            string_list_add(&arguments->discard->paths, word);
            arguments->last_operand = word;
            if (!arguments->has_separator &&
                arguments->operand_count < COUNT_OF(arguments->operands))
                arguments->operands[arguments->operand_count++] = word;
        }
    }
}

static void drop_first_path(struct git_discard *discard)
{
    struct string_list *paths = &discard->paths;
    free(paths->items[0]);
    memmove(paths->items, paths->items + 1, paths->count-- * sizeof *paths->items);
}

static void discard_everything(const struct git_arguments *arguments, bool forced)
{
    struct git_discard *discard = arguments->discard;
    discard->op = forced ? DISCARD_CHANGES : DISCARD_NOTHING;
    discard->overwrites_files = discard->overwrites_index = true;
    discard->source = arguments->operands[0] ?: "HEAD";
    string_list_release(&discard->paths);
}

static void read_checkout(const struct git_arguments *arguments)
{
    struct git_discard *discard = arguments->discard;
    const bool *has = arguments->has;
    bool picks_later = has[GIT_OPTION_PATCH] || has[GIT_OPTION_PATHS_FROM_FILE];
    if (arguments->has_separator && arguments->operand_count) {
        discard->source = arguments->operands[0];
        drop_first_path(discard);
    }
    if (has[GIT_OPTION_NEW_BRANCH] || (!discard->paths.count && !picks_later)) {
        discard_everything(arguments, has[GIT_OPTION_FORCE]);
        return;
    }
    discard->op = DISCARD_CHANGES;
    discard->overwrites_files = true;
    discard->overwrites_index = discard->source;
    discard->overlay = !has[GIT_OPTION_NO_OVERLAY];
    discard->possible_source = arguments->has_separator ? NULL : arguments->operands[0];
    discard->whole_tree_too = has[GIT_OPTION_FORCE] || picks_later;
}

static void read_restore(const struct git_arguments *arguments)
{
    struct git_discard *discard = arguments->discard;
    const bool *has = arguments->has;
    if (discard->paths.count || has[GIT_OPTION_PATCH] || has[GIT_OPTION_PATHS_FROM_FILE])
        discard->op = DISCARD_CHANGES;
    discard->overwrites_index = has[GIT_OPTION_STAGED];
    discard->overwrites_files = has[GIT_OPTION_WORKTREE] || !has[GIT_OPTION_STAGED];
    if (!discard->source && has[GIT_OPTION_STAGED])
        discard->source = "HEAD";
}

static void read_switch(const struct git_arguments *arguments)
{
    discard_everything(arguments, arguments->has[GIT_OPTION_FORCE]);
}

static void read_reset(const struct git_arguments *arguments)
{
    const bool *has = arguments->has;
    discard_everything(arguments, has[GIT_OPTION_HARD] || has[GIT_OPTION_MERGE]);
    arguments->discard->spares_unstaged = !has[GIT_OPTION_HARD];
}

static void read_read_tree(const struct git_arguments *arguments)
{
    const bool *has = arguments->has;
    discard_everything(arguments, has[GIT_OPTION_HARD] && has[GIT_OPTION_WORKTREE]);
}

/* Treats an abort like `reset --merge`, which is also what cherry-pick and revert run. */
static void read_merge(const struct git_arguments *arguments)
{
    discard_everything(arguments, arguments->has[GIT_OPTION_ABORT]);
    arguments->discard->spares_unstaged = true;
    arguments->discard->only_if[0] = "MERGE_HEAD";
}

static void read_am(const struct git_arguments *arguments)
{
    read_merge(arguments);
    arguments->discard->only_if[0] = "rebase-apply";
}

static void read_rebase(const struct git_arguments *arguments)
{
    discard_everything(arguments, arguments->has[GIT_OPTION_ABORT]);
    arguments->discard->only_if[0] = "rebase-merge";
    arguments->discard->only_if[1] = "rebase-apply";
}

static void read_checkout_index(const struct git_arguments *arguments)
{
    struct git_discard *discard = arguments->discard;
    const bool *has = arguments->has;
    if (has[GIT_OPTION_ALL])
        string_list_add(&discard->paths, ".");
    if (has[GIT_OPTION_FORCE] && !has[GIT_OPTION_ELSEWHERE] &&
        (discard->paths.count || has[GIT_OPTION_PATHS_FROM_FILE]))
        discard->op = DISCARD_CHANGES;
    discard->overwrites_files = true;
}

static void read_rm(const struct git_arguments *arguments)
{
    struct git_discard *discard = arguments->discard;
    const bool *has = arguments->has;
    if (has[GIT_OPTION_FORCE] && (discard->paths.count || has[GIT_OPTION_PATHS_FROM_FILE]))
        discard->op = DISCARD_CHANGES;
    discard->overwrites_index = true;
    discard->overwrites_files = discard->takes_submodules = !has[GIT_OPTION_STAGED];
}

static void read_mv(const struct git_arguments *arguments)
{
    struct git_discard *discard = arguments->discard;
    if (!arguments->has[GIT_OPTION_FORCE] || discard->paths.count < 2)
        return;
    discard->op = DISCARD_CHANGES;
    discard->overwrites_files = discard->overwrites_index = discard->takes_untracked = true;
    discard->moved_to = arguments->last_operand;
    free(TAKE(discard->paths.items[discard->paths.count - 1]));
    discard->paths.count--;
}

static void read_worktree(const struct git_arguments *arguments)
{
    struct git_discard *discard = arguments->discard;
    discard_everything(arguments, arguments->has[GIT_OPTION_FORCE] &&
                                      text_equal(arguments->operands[0], "remove"));
    discard->source = "HEAD";
    discard->takes_untracked = discard->takes_submodules = true;
    discard->worktree = arguments->last_operand;
}

/* `git submodule` runs this. Its `update --force` runs a checkout in each submodule. */
static void read_submodule_helper(const struct git_arguments *arguments)
{
    struct git_discard *discard = arguments->discard;
    if (!arguments->has[GIT_OPTION_FORCE] || !text_equal(arguments->operands[0], "deinit"))
        return;
    discard->op = DISCARD_CHANGES;
    discard->takes_submodules = true;
    drop_first_path(discard);
}

static void read_clean(const struct git_arguments *arguments)
{
    arguments->discard->op = DISCARD_UNTRACKED;
}

static void read_stash(const struct git_arguments *arguments)
{
    struct git_discard *discard = arguments->discard;
    discard->all_stashes = text_equal(arguments->operands[0], "clear");
    if (discard->all_stashes || text_equal(arguments->operands[0], "drop"))
        discard->op = DISCARD_STASH;
    discard->source = discard->paths.count > 1 ? discard->paths.items[1] : "0";
}

static bool names_stash(const char *word)
{
    word += text_starts(word, "refs/") ? strlen("refs/") : 0;
    return text_equal(word, "stash") || text_starts(word, "stash@{");
}

/* The stashes are the reflog of refs/stash. Unless a time is given, they never expire. */
static void read_ref_removal(const struct git_arguments *arguments)
{
    struct git_discard *discard = arguments->discard;
    const bool *has = arguments->has;
    bool named = has[GIT_OPTION_ALL];
    for (size_t i = 0; i < discard->paths.count; i++)
        named |= names_stash(discard->paths.items[i]);
    if (named && (has[GIT_OPTION_DELETE] || has[GIT_OPTION_EXPIRE] ||
                  value_is_one_of(arguments->operands[0], "delete drop")))
        discard->op = DISCARD_STASH;
    discard->all_stashes = true;
    discard->source = "0";
}

/* Whether the word is that option, whose value follows an = or is the next word. */
static bool read_value(struct git_arguments *arguments, const char *word, const char *option,
                       const char **value)
{
    size_t length = strlen(option);
    if (!text_starts(word, option) || (word[length] && word[length] != '='))
        return false;
    *value = word[length] ? word + length + 1 : take_word(arguments);
    return true;
}

static const char *find_subcommand(struct git_arguments *arguments)
{
    static const char *const with_value[] = { "--namespace", "--super-prefix", "--attr-source",
                                              "--shallow-file" };
    static const char *const settings[] = { "-c", "--config-env" };
    struct git_discard *discard = arguments->discard;
    const char *word, *value;
    while ((word = take_word(arguments)) && word[0] == '-') {
        if (read_value(arguments, word, "-C", &value) && value)
            string_list_add(&discard->folders, value);
        read_value(arguments, word, "--git-dir", &discard->git_dir);
        read_value(arguments, word, "--work-tree", &discard->work_tree);
        for (size_t i = 0; i < COUNT_OF(with_value); i++)
            read_value(arguments, word, with_value[i], &value);
        for (size_t i = 0; i < COUNT_OF(settings); i++) {
            if (read_value(arguments, word, settings[i], &value) && value) {
                string_list_add(&discard->settings, settings[i]);
                string_list_add(&discard->settings, value);
            }
        }
        if (text_ends(word, "-pathspecs") && !strchr(word, '='))
            string_list_add(&discard->pathspec_modes, word);
    }
    return word;
}

bool git_discard_parse(const struct string_list *argv, struct git_discard *discard)
{
    static const struct {
        const char *name;
        void (*read)(const struct git_arguments *arguments);
    } subcommands[] = {
        { "checkout", read_checkout },
        { "restore", read_restore },
        { "switch", read_switch },
        { "reset", read_reset },
        { "clean", read_clean },
        { "stash", read_stash },
        { "read-tree", read_read_tree },
        { "checkout-index", read_checkout_index },
        { "rm", read_rm },
        { "mv", read_mv },
        { "worktree", read_worktree },
        { "submodule--helper", read_submodule_helper },
        { "merge", read_merge },
        { "rebase", read_rebase },
        { "am", read_am },
        { "reflog", read_ref_removal },
        { "update-ref", read_ref_removal },
    };
    if (!argv->count)
        return false;
    size_t program = argv->count > 1 && argv_is_interpreter(path_name(argv->items[0]));
    const char *name = path_name(argv->items[program]);
    if (!text_equal(name, "git") && !text_starts(name, "git-"))
        return false;
    struct git_arguments arguments = { .next = argv->items + program + 1, .discard = discard };
    arguments.subcommand =
        name[strlen("git")] ? name + strlen("git-") : find_subcommand(&arguments);
    if (text_equal(arguments.subcommand, "push"))
        discard->push = arguments.next;
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (!text_equal(arguments.subcommand, subcommands[i].name))
            continue;
        read_arguments(&arguments);
        if (!arguments.has[GIT_OPTION_HELP] && !arguments.has[GIT_OPTION_DRY_RUN])
            subcommands[i].read(&arguments);
    }
    return true;
}

void git_discard_take_source(struct git_discard *discard)
{
    discard->source = TAKE(discard->possible_source);
    discard->overwrites_index = true;
    drop_first_path(discard);
    if (discard->paths.count)
        return;
    discard->overlay = false;
    if (!discard->whole_tree_too)
        discard->op = DISCARD_NOTHING;
}

void git_discard_release(struct git_discard *discard)
{
    string_list_release(&discard->folders);
    string_list_release(&discard->pathspec_modes);
    string_list_release(&discard->settings);
    string_list_release(&discard->paths);
    string_list_release(&discard->clean_options);
}

bool git_discards_nothing(const struct string_list *argv)
{
    AUTO_GIT_DISCARD struct git_discard discard = { 0 };
    return git_discard_parse(argv, &discard) && discard.op == DISCARD_NOTHING;
}
