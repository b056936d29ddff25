/* claude.c - the permissions and environment of Claude Code's settings.json. */
#include "policies/import/importer.h"

#include "policies/parse/tokens.h"
#include "policies/redact/secret_names.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#define LEFT_TO_CLAUDE "it is left to Claude Code, which still reads this file"

static const char *settings_folder(const struct importer *importer)
{
    return importer->source->users_own ? "~/.claude" : "$WORKSPACE";
}

/* Whether a relative pattern matches at any depth. A bare name does. In a guard so does a single
 * folder with all below it, and ./ makes no difference. */
static bool matches_any_depth(enum verdict verdict, const char *pattern, bool dotted)
{
    const char *rest = strchrnul(pattern, '/');
    if (text_starts(pattern, "**/") || text_equal(pattern, "**") || text_starts(pattern, "../") ||
        text_equal(pattern, "..") || text_equal(pattern, ".") || !*pattern)
        return false;
    if (verdict == VERDICT_ALLOW)
        return !dotted && strlen(rest) <= 1;
    return strlen(rest) <= 1 || text_equal(rest, "/**");
}

/* These are gitignore patterns, where // is the root and / the settings' folder. */
static void add_file_rule(struct importer *importer, const char *from, enum verdict verdict,
                          enum kind kind, const char *path)
{
    if (*path == '!') {
        importer_skip(importer, from, "it makes an exception, which would not be one here");
        return;
    }
    const char *base = "$WORKSPACE";
    bool dotted = text_starts(path, "./");
    if (text_starts(path, "//")) {
        base = "";
        path += 2;
    } else if (text_equal(path, "~") || text_starts(path, "~/")) {
        base = "~";
        path += path[1] ? 2 : 1;
    } else if (*path == '/') {
        base = settings_folder(importer);
        path++;
    } else {
        path += dotted ? 2 : 0;
        base = matches_any_depth(verdict, path, dotted) ? "$WORKSPACE/**" : base;
    }
    AUTO_FREE char *word = importer_pattern(importer, from, verdict, base, path);
    if (word)
        importer_add_path(importer, from, verdict, kind, word);
}

static bool is_shell_builtin(const char *name)
{
    static const char *const names[] = { ".",      "alias", "cd",     "command", "echo",
                                         "eval",   "exec",  "export", "history", "kill",
                                         "printf", "pwd",   "read",   "set",     "source",
                                         "test",   "trap",  "ulimit", "umask",   "unset" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(names[i], name))
            return true;
    return false;
}

/* The shell puts home in the place of ~ before the program sees the word. */
static void add_command_word(struct buffer *words, const struct policy_token *word, bool first)
{
    const char *text = word->text;
    bool in_home = !word->quoted && (text_equal(text, "~") || text_starts(text, "~/"));
    bool relative = first && strchr(text, '/') && !strchr("/.~", *text);
    size_t prefix = in_home ? strnlen(text, 2) : 0;
    buffer_add_format(words, " %s%.*s", relative ? "./" : "", (int)prefix, text);
    if (!in_home || text[prefix])
        token_quote(words, text + prefix);
}

static void add_command_rule(struct importer *importer, const char *from, enum verdict verdict,
                             const char *command)
{
    AUTO_FREE char *fixed = string_copy(command);
    bool whole_words = text_ends(fixed, ":*") || text_ends(fixed, " *");
    bool open_ended = text_ends(fixed, "*");
    fixed[strlen(fixed) - open_ended - whole_words] = 0;
    AUTO_TOKENS struct tokens tokens;
    struct error error;
    if (tokens_split(fixed, NULL, &tokens, &error) < 0 || !tokens.count ||
        strpbrk(fixed, "|&;<>`$()#") || strchr(tokens.items[0].text, '=')) {
        importer_skip(importer, from, "rules name one program and its words, not shell code");
        return;
    }
    if (strchr(fixed, '*')) {
        importer_skip(importer, from, "a * cannot stand for several words in the middle");
        return;
    }
    AUTO_BUFFER struct buffer words = { 0 };
    for (size_t i = 0; i < tokens.count; i++)
        add_command_word(&words, &tokens.items[i], i == 0);
    importer_add(importer, from, "%s exec%s%s%s", verdict_name(verdict), words.data,
                 open_ended && !whole_words ? "*" : "",
                 open_ended && verdict == VERDICT_ALLOW ? " ..." : "");
    if (verdict != VERDICT_ALLOW && is_shell_builtin(tokens.items[0].text))
        importer_note(importer, "%s does not hold for the shell's built-in `%s`", from,
                      tokens.items[0].text);
    if (verdict == VERDICT_ALLOW)
        importer_note(importer, "commands that no rule names are allowed here; `default exec ask` "
                                "asks about them, as Claude Code does");
}

/* WebFetch speaks only HTTPS. */
static void add_fetch_rule(struct importer *importer, const char *from, enum verdict verdict,
                           const char *domain)
{
    AUTO_FREE char *host = string_format(verdict == VERDICT_ALLOW ? "%s:443" : "%s", domain);
    if (verdict == VERDICT_ALLOW && strchr(domain, ':'))
        importer_skip(importer, from, "a domain has no port or scheme");
    else
        importer_add_host(importer, from, verdict, host);
}

static void add_rule(struct importer *importer, enum verdict verdict, const char *rule)
{
    AUTO_FREE char *tool = string_copy(rule);
    char *detail = tool;
    strsep(&detail, "(");
    if (detail && text_ends(detail, ")"))
        detail[strlen(detail) - 1] = 0;
    else
        detail = NULL;
    bool writes = text_equal(tool, "Edit") || text_equal(tool, "Write");
    AUTO_FREE char *from = string_format("%s %s", verdict_name(verdict), rule);
    size_t lines_before = importer->lines.count;
    if (!detail || !*detail || (text_equal(detail, "*") && text_equal(tool, "Bash")))
        importer_skip(importer, from, "rules are about files, hosts and commands, not whole tools");
    else if (verdict == VERDICT_ALLOW && text_equal(tool, "Write"))
        importer_skip(importer, from, "Claude Code ignores it too, and goes by Edit rules");
    else if (writes || text_equal(tool, "Read"))
        add_file_rule(importer, from, verdict, writes ? KIND_WRITE : KIND_READ, detail);
    else if (text_equal(tool, "Bash"))
        add_command_rule(importer, from, verdict, detail);
    else if (text_equal(tool, "WebFetch") && text_starts(detail, "domain:"))
        add_fetch_rule(importer, from, verdict, detail + strlen("domain:"));
    else
        importer_skip(importer, from, "gatehouse does not see this tool");
    if (verdict == VERDICT_ALLOW && !text_equal(tool, "Bash") &&
        importer->lines.count > lines_before)
        importer_note(importer, "an `allow` for a file or a host holds for every program in the "
                                "run, not only for Claude Code's own tools");
}

static void add_folder(struct importer *importer, const char *folder)
{
    AUTO_FREE char *from = string_format("additionalDirectories %s", folder);
    AUTO_FREE char *word = NULL;
    if (strchr(folder, '*'))
        importer_skip(importer, from, "it names a folder, and a * here would be a wildcard");
    else
        word = importer_plain_pattern(importer, from, VERDICT_ALLOW, "$WORKSPACE", folder);
    if (!word)
        return;
    importer_add_path(importer, from, VERDICT_ALLOW, KIND_WRITE, word);
    importer_note(importer, "additionalDirectories are written to without a question, as the "
                            "workspace is, whatever Claude Code's mode");
}

static void add_permissions(struct importer *importer, struct json_object *permissions)
{
    for (enum verdict verdict = VERDICT_DENY; verdict <= VERDICT_ALLOW; verdict++) {
        AUTO_STRINGS struct string_list rules = { 0 };
        importer_take_words(importer, permissions, verdict_name(verdict), &rules);
        for (size_t i = 0; i < rules.count; i++)
            add_rule(importer, verdict, rules.items[i]);
    }
    AUTO_STRINGS struct string_list folders = { 0 };
    importer_take_words(importer, permissions, "additionalDirectories", &folders);
    for (size_t i = 0; i < folders.count; i++)
        add_folder(importer, folders.items[i]);
    importer_skip_rest(importer, permissions, "permissions.", LEFT_TO_CLAUDE);
}

static void add_model(struct importer *importer, struct json_object *variables)
{
    const char *url = json_get_name(variables, "ANTHROPIC_BASE_URL");
    if (!url || !*url)
        return;
    AUTO_BUFFER struct buffer word = { 0 };
    token_quote(&word, url);
    importer_add(importer, "env.ANTHROPIC_BASE_URL", "model %s", word.data);
    importer_find_models(importer, &importer->lines);
}

static void add_environment(struct importer *importer, struct json_object *variables)
{
    FOR_EACH_JSON_MEMBER (at, variables) {
        const char *name = lh_entry_k(at);
        const char *value = json_object_get_string(lh_entry_v(at));
        AUTO_FREE char *from = string_format("env.%s", name);
        AUTO_BUFFER struct buffer word = { 0 };
        token_quote(&word, value ?: "");
        bool is_number = value && !value[strspn(value, "0123456789")];
        if (!importer_is_variable(name) || !value)
            importer_skip(importer, from, "it sets no variable");
        else if (hash_table_get(&importer->withheld, name, strlen(name)) ||
                 (!is_number &&
                  secret_name_classify(name, strlen(name), false) != SECRET_NAME_NONE))
            importer_skip(importer, from, "a credential does not belong in a policy; see `secret`");
        else
            importer_add(importer, from, "env %s=%s", name, word.data);
    }
}

void import_claude(struct importer *importer, struct json_object *settings)
{
    AUTO_JSON struct json_object *variables =
        importer_take(importer, settings, "env", json_type_object);
    AUTO_JSON struct json_object *permissions =
        importer_take(importer, settings, "permissions", json_type_object);
    AUTO_JSON struct json_object *sandbox =
        importer_take(importer, settings, "sandbox", json_type_object);
    add_model(importer, variables);
    add_permissions(importer, permissions);
    /* Claude Code does not let a project's file choose where a credential is sent. */
    import_sandbox(importer, sandbox, settings_folder(importer), importer->source->users_own);
    importer_skip_rest(importer, sandbox, "sandbox.", NULL);
    add_environment(importer, variables);
    importer_skip_rest(importer, settings, "", LEFT_TO_CLAUDE);
}
