#include "supervisor/rules/codex_sandbox.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/policy_files.h"

#define NO_SANDBOX "danger-full-access"
#define BLANKS " \t\r"

/* What Codex has been told so far, by sources of rising precedence. */
struct codex_choices {
    char *mode;   /* sandbox_mode, or default_permissions without its colon */
    char *source; /* of mode */
    bool never_asks;
    bool trusts_project;
};

static void set_text(char **field, const char *text)
{
    free(*field);
    *field = string_copy(text);
}

/* If the word at *at is that option, returns its value and moves *at to the word that holds it. */
static char *option_value(const struct string_list *argv, size_t *at, const char *brief,
                          const char *full)
{
    char *word = argv->items[*at];
    if (text_equal(word, brief) || text_equal(word, full))
        return *at + 1 < argv->count ? argv->items[++*at] : NULL;
    if (text_starts(word, full) && word[strlen(full)] == '=')
        return word + strlen(full) + 1;
    return text_starts(word, brief) ? word + strlen(brief) + (word[strlen(brief)] == '=') : NULL;
}

static bool is_option_at(const struct string_list *argv, size_t at)
{
    return at < argv->count && !text_equal(argv->items[at], "--");
}

/* A TOML key or string, quoted or bare, that starts at *text. Moves *text past it. */
static char *take_word(const char **text)
{
    const char *start = *text + strspn(*text, BLANKS);
    const char *ends = *start == '"' ? "\"" : *start == '\'' ? "'" : BLANKS "=#]";
    size_t quotes = strspn(start, "\"'");
    size_t length = strcspn(start + quotes, ends);
    *text = start + quotes + length;
    *text += strspn(*text, "\"'" BLANKS);
    return memory_copy(start + quotes, length);
}

/* The value if the text is KEY = VALUE for that key, else NULL. The caller frees it. */
static char *value_of(const char *text, const char *key)
{
    AUTO_FREE char *found = take_word(&text);
    return text_equal(found, key) && *text++ == '=' ? take_word(&text) : NULL;
}

static char *mode_of(const char *assignment)
{
    return value_of(assignment, "sandbox_mode") ?: value_of(assignment, "default_permissions");
}

static void choose_mode(struct codex_choices *choices, const char *mode, const char *source)
{
    set_text(&choices->mode, mode + (*mode == ':'));
    set_text(&choices->source, source);
}

static void read_assignment(struct codex_choices *choices, const char *text, const char *source)
{
    AUTO_FREE char *mode = mode_of(text);
    AUTO_FREE char *approval = value_of(text, "approval_policy");
    if (mode)
        choose_mode(choices, mode, source);
    if (approval)
        choices->never_asks = text_equal(approval, "never");
}

static bool names_project(const char *header, const struct project *project)
{
    if (!text_starts(header, "[projects."))
        return false;
    header += strlen("[projects.");
    AUTO_FREE char *path = take_word(&header);
    return text_equal(path, project->root) || text_equal(path, project->workspace);
}

/* Follows multi-line strings: *open is the quotes of the one that the line ends in, or NULL. */
static void follow_long_strings(const char *line, const char **open)
{
    for (; *line && (*open || *line != '#'); line++) {
        const char *quotes = *open ? *open : *line == '"' ? "\"\"\"" : "'''";
        if (text_starts(line, quotes)) {
            *open = *open ? NULL : quotes;
            line += 2;
        }
    }
}

static void read_config(struct codex_choices *choices, const struct project *project,
                        const char *folder, const char *name)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_BUFFER struct buffer text = { 0 };
    struct error ignored;
    if (policy_files_read(path, &text, &ignored) < 0 || !text.length)
        return;
    const char *table = NULL;
    const char *open = NULL;
    bool has_permissions = false; /* within a file, that key wins over sandbox_mode */
    char *rest =
        text.data + (text_starts(text.data, byte_order_mark) ? strlen(byte_order_mark) : 0);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        bool in_string = open;
        follow_long_strings(line, &open);
        if (in_string)
            continue;
        line += strspn(line, BLANKS);
        AUTO_FREE char *trust = value_of(line, "trust_level");
        if (*line == '[')
            table = line;
        else if (table && trust && names_project(table, project))
            choices->trusts_project = text_equal(trust, "trusted");
        else if (!table && !(has_permissions && text_starts(line, "sandbox_mode")))
            read_assignment(choices, line, path);
        has_permissions |= text_starts(line, "default_permissions");
    }
}

static void read_configs(struct codex_choices *choices, const struct project *project,
                         const struct string_list *argv, size_t first)
{
    const char *set = getenv("CODEX_HOME");
    AUTO_FREE char *home = set && *set ? string_copy(set) : path_join(project->home, ".codex");
    read_config(choices, project, "/etc/codex", "config.toml");
    if (!string_list_contains(argv, "--ignore-user-config"))
        read_config(choices, project, home, "config.toml");
    for (size_t i = first; is_option_at(argv, i); i++) {
        const char *profile = option_value(argv, &i, "-p", "--profile");
        AUTO_FREE char *name = profile ? string_format("%s.config.toml", profile) : NULL;
        if (name)
            read_config(choices, project, home, name);
    }
    if (choices->trusts_project)
        read_config(choices, project, project->workspace, ".codex/config.toml");
}

/* A flag wins over -c, wherever it stands. */
static void read_options(struct codex_choices *choices, const struct string_list *argv,
                         size_t first)
{
    static const char source[] = "its command line";
    const char *value;
    for (size_t i = first; is_option_at(argv, i); i++)
        if ((value = option_value(argv, &i, "-c", "--config")))
            read_assignment(choices, value, source);
    for (size_t i = first; is_option_at(argv, i); i++) {
        const char *word = argv->items[i];
        if (text_equal(word, "exec") || text_equal(word, "e") || text_equal(word, "review"))
            choices->never_asks = true;
        else if (text_equal(word, "--yolo") || text_starts(word, "--dangerously-bypass-approvals"))
            choose_mode(choices, NO_SANDBOX, source);
        else if ((value = option_value(argv, &i, "-s", "--sandbox")))
            choose_mode(choices, value, source);
        else if ((value = option_value(argv, &i, "-a", "--ask-for-approval")))
            choices->never_asks = text_equal(value, "never");
    }
}

static void add_line(struct lines *lines, const char *text)
{
    lines_add(lines, &(struct line){ .text = text,
                                     .origin = "Codex's read-only mode",
                                     .layer = LAYER_COMMAND_LINE,
                                     .shipped = true });
}

static void make_read_only(struct lines *lines)
{
    static const char verb[] = "allow write ";
    AUTO_LINES struct lines before = *lines;
    *lines = (struct lines){ 0 };
    for (size_t i = 0; i < before.count; i++) {
        struct line line = before.items[i];
        const char *at = line.shipped ? strstr(line.text, verb) : NULL;
        const char *path = at ? at + strlen(verb) : "";
        AUTO_FREE char *reading = NULL;
        if (text_starts(path, "$WORKSPACE") || text_starts(path, "$GIT_"))
            line.text = reading =
                string_format("%.*sallow read %s", (int)(at - line.text), line.text, path);
        lines_add(lines, &line);
    }
}

/* Codex writes this file itself, outside its sandbox. */
static void allow_output(const struct string_list *argv, size_t first,
                         const struct project *project, struct lines *lines)
{
    for (size_t i = first; is_option_at(argv, i); i++) {
        const char *file = option_value(argv, &i, "-o", "--output-last-message");
        AUTO_FREE char *cwd = file ? getcwd(NULL, 0) : NULL;
        AUTO_FREE char *path = cwd ? path_clean(cwd, file) : NULL;
        if (!path || !path_within(path, project->workspace))
            continue;
        AUTO_BUFFER struct buffer text = { 0 };
        buffer_add_text(&text, "allow write ");
        token_quote_path(&text, path, project->home);
        add_line(lines, text.data);
    }
}

void codex_sandbox_keep_meaning(const struct string_list *argv, size_t first, bool automatic,
                                const struct project *project, struct lines *lines,
                                struct string_list *warnings)
{
    struct codex_choices choices = { 0 };
    read_configs(&choices, project, argv, first);
    read_options(&choices, argv, first);
    AUTO_FREE char *mode = choices.mode;
    AUTO_FREE char *source = choices.source;
    bool refuses = automatic || choices.never_asks;
    if (text_equal(mode, "read-only")) {
        make_read_only(lines);
        allow_output(argv, first, project, lines);
        add_line(lines, refuses ? "default write deny" : "default write ask");
        if (warnings)
            string_list_give(
                warnings, string_format("Codex is read-only by %s, so changes to the workspace are "
                                        "%s; its option `-s workspace-write` allows them",
                                        source, refuses ? "refused" : "asked about"));
    } else if (warnings && mode && !text_starts(mode, "workspace") &&
               !text_equal(mode, NO_SANDBOX)) {
        string_list_give(warnings,
                         string_format("Codex's permissions `%s`, from %s, do not hold in "
                                       "a run; write them as gatehouse rules",
                                       mode, source));
    }
}

static void replace_value(char **word, const char *value, const char *replacement)
{
    AUTO_FREE char *old = *word;
    *word = string_format("%.*s%s", (int)(value - old), old, replacement);
}

void codex_sandbox_switch_off(struct string_list *argv, size_t first)
{
    for (size_t i = first; is_option_at(argv, i); i++) {
        const char *value = option_value(argv, &i, "-s", "--sandbox");
        if (text_equal(value, "read-only") || text_equal(value, "workspace-write")) {
            replace_value(&argv->items[i], value, NO_SANDBOX);
        } else if (!value && (value = option_value(argv, &i, "-c", "--config"))) {
            AUTO_FREE char *mode = mode_of(value);
            if (mode)
                replace_value(&argv->items[i], value, "sandbox_mode=" NO_SANDBOX);
        }
    }
}
