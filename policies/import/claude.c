/* claude.c - the permissions of Claude Code's settings.json. */
#include "policies/import/importer.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/text.h"

static const char *settings_folder(const struct importer *importer)
{
    return importer->source->users_own ? "~/.claude" : "$WORKSPACE";
}

/* These are gitignore patterns: // is the root, and a bare name matches at any depth. */
static void add_file_rule(struct importer *importer, const char *rule, const char *start,
                          const char *path)
{
    const char *slash = strchr(path, '/');
    if (text_starts(path, "//"))
        importer_add_path(importer, rule, start, "", path + 2);
    else if (text_starts(path, "~/"))
        importer_add_path(importer, rule, start, "~", path + 2);
    else if (text_starts(path, "./"))
        importer_add_path(importer, rule, start, "$WORKSPACE", path + 2);
    else if (*path == '/')
        importer_add_path(importer, rule, start, settings_folder(importer), path + 1);
    else
        importer_add_path(importer, rule, start, slash && slash[1] ? "$WORKSPACE" : "$WORKSPACE/**",
                          path);
}

static void add_command_rule(struct importer *importer, const char *rule, const char *verdict,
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
        importer_skip(importer, rule, "rules name one program and its words, not shell code");
        return;
    }
    if (strchr(fixed, '*')) {
        importer_skip(importer, rule, "a * cannot stand for several words in the middle");
        return;
    }
    AUTO_BUFFER struct buffer words = { 0 };
    for (size_t i = 0; i < tokens.count; i++) {
        const struct policy_token *word = &tokens.items[i];
        bool in_home = !word->quoted && text_starts(word->text, "~/") && word->text[2];
        bool relative = i == 0 && strchr(word->text, '/') && !strchr("/.~", *word->text);
        buffer_add_text(&words, in_home ? " ~/" : relative ? " ./" : " ");
        token_quote(&words, word->text + (in_home ? 2 : 0));
    }
    importer_add(importer, rule, "%s exec%s%s%s", verdict, words.data,
                 open_ended && !whole_words ? "*" : "",
                 open_ended && text_equal(verdict, "allow") ? " ..." : "");
}

static void add_rule(struct importer *importer, const char *verdict, const char *rule)
{
    AUTO_FREE char *tool = string_copy(rule);
    char *detail = tool;
    strsep(&detail, "(");
    if (detail && text_ends(detail, ")"))
        detail[strlen(detail) - 1] = 0;
    else
        detail = NULL;
    bool writes = text_equal(tool, "Edit") || text_equal(tool, "Write");
    AUTO_FREE char *start = string_format("%s %s", verdict, writes ? "write" : "read");
    AUTO_FREE char *what = string_format("%s %s", verdict, rule);
    if (!detail || !*detail || (text_equal(detail, "*") && text_equal(tool, "Bash"))) {
        importer_skip(importer, what, "rules are about files, hosts and commands, not whole tools");
    } else if (writes || text_equal(tool, "Read")) {
        add_file_rule(importer, what, start, detail);
    } else if (text_equal(tool, "Bash")) {
        add_command_rule(importer, what, verdict, detail);
    } else if (text_equal(tool, "WebFetch") && text_starts(detail, "domain:")) {
        AUTO_BUFFER struct buffer host = { 0 };
        importer_quote_glob(&host, detail + strlen("domain:"));
        importer_add(importer, what, "%s connect %s", verdict, buffer_text(&host));
    } else {
        importer_skip(importer, what, "gatehouse does not see this tool");
    }
}

void import_claude(struct importer *importer, struct json_object *settings)
{
    static const char *const verdicts[] = { "deny", "ask", "allow" };
    AUTO_JSON struct json_object *permissions =
        importer_take(importer, settings, "permissions", json_type_object);
    for (size_t i = 0; i < COUNT_OF(verdicts); i++) {
        AUTO_STRINGS struct string_list rules = { 0 };
        importer_take_words(importer, permissions, verdicts[i], &rules);
        for (size_t k = 0; k < rules.count; k++)
            add_rule(importer, verdicts[i], rules.items[k]);
    }
    AUTO_STRINGS struct string_list folders = { 0 };
    importer_take_words(importer, permissions, "additionalDirectories", &folders);
    for (size_t i = 0; i < folders.count; i++)
        importer_add_plain_path(importer, "allow write", "$WORKSPACE", folders.items[i]);
    importer_skip_rest(importer, permissions, "permissions.");

    AUTO_JSON struct json_object *sandbox =
        importer_take(importer, settings, "sandbox", json_type_object);
    import_srt(importer, sandbox, settings_folder(importer));
    importer_skip_rest(importer, sandbox, "sandbox.");
}
