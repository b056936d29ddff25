/* propose_imports.c - what `rules import` makes of Claude Code's settings and devcontainer.json,
 * less the lines that would do no good in every run. */
#include "tui/init/proposer.h"

#include "policies/import/import.h"
#include "policies/ip_network.h"
#include "policies/parse/parse_settings.h"
#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

enum { MAX_SETTINGS_KB = 256 };

/* Each gives the line to propose for an imported one, or NULL. The caller frees it. */
typedef char *line_adapter(const char *line, const struct tokens *words, const char **reason);

static bool has_word(const struct tokens *words, size_t index, const char *keyword)
{
    return tokens_have(words, index + tokens_have(words, 0, "optional"), keyword);
}

static char *adapt_claude(const char *line, const struct tokens *words, const char **reason)
{
    /* Claude Code sets these itself, for its commands too. */
    if (has_word(words, 0, "env"))
        return NULL;
    if (has_word(words, 0, "model")) {
        AUTO_FREE char *endpoint = survey_url_endpoint(words->items[1].text);
        *reason = "Claude Code's model";
        return endpoint ? string_format("model %s", endpoint) : NULL;
    }
    *reason = has_word(words, 0, "allow")    ? "Claude Code allows it"
              : has_word(words, 0, "ask")    ? "Claude Code asks about it"
              : has_word(words, 0, "secret") ? "Claude Code masks it"
                                             : "Claude Code denies it";
    struct glob host;
    uint16_t port;
    bool is_any_port = has_word(words, 0, "allow") && has_word(words, 1, "connect") &&
                       ip_endpoint_split(words->items[2].glob, &host, &port) && !port;
    return string_format("%s%s", line, is_any_port ? ":443" : "");
}

static char *adapt_devcontainer(const char *line, const struct tokens *words, const char **reason)
{
    /* A requirement is the least that is needed, and would make a poor limit. A read-only mount's
     * guard is of no use without the mount. */
    if (has_word(words, 0, "limit") || line_tightens(line))
        return NULL;
    struct publish_setting ports;
    if (has_word(words, 0, "publish") && parse_publish_ports(words->items[1].text, &ports)) {
        /* With a fixed port on the host, a second run could not start. */
        *reason = "the dev container forwards this port";
        return string_format("publish auto:%u", ports.run_port);
    }
    *reason =
        has_word(words, 0, "env") ? "the dev container sets it" : "the dev container mounts it";
    return string_copy(line);
}

static void import_file(struct survey *survey, const char *folder, const char *name,
                        line_adapter *adapt)
{
    AUTO_SURVEYED struct surveyed_file file = { 0 };
    if (!survey_read(survey, folder, name, &file) ||
        !buffer_text(&file.text)[strspn(buffer_text(&file.text), " \t\r\n")])
        return;
    if (file.text.length > MAX_SETTINGS_KB << 10) {
        survey_add(survey, &file, NULL, "it is too large; see `gatehouse rules import`", NULL);
        return;
    }
    struct import_source source = { .name = path_name(name),
                                    .text = file.text.data,
                                    .size = file.text.length,
                                    .users_own = file.author == AUTHOR_USER,
                                    .env = &survey->env,
                                    .in_force = survey->in_force };
    /* The notes quote the file, credentials included, so they are not passed on. */
    AUTO_STRINGS struct string_list lines = { 0 }, notes = { 0 };
    struct error error;
    if (import_settings(&source, &lines, &notes, &error) < 0) {
        AUTO_FREE char *fault = string_format("line %s", error.message + strlen(source.name) + 1);
        survey_add(survey, &file, NULL, fault, NULL);
        return;
    }
    for (size_t i = 0; i < lines.count; i++) {
        AUTO_TOKENS struct tokens words;
        const char *reason = NULL;
        tokens_split(lines.items[i], NULL, &words, &error);
        AUTO_FREE char *line = adapt(lines.items[i], &words, &reason);
        if (line)
            survey_add(survey, &file, line, reason, NULL);
    }
}

void propose_imports(struct survey *survey)
{
    const char *workspace = survey->project->workspace;
    AUTO_FREE char *claude = policy_agent_folder(&survey->env, "CLAUDE_DIR");
    import_file(survey, claude, "settings.json", adapt_claude);
    import_file(survey, workspace, ".claude/settings.json", adapt_claude);
    import_file(survey, workspace, ".claude/settings.local.json", adapt_claude);
    import_file(survey, workspace, ".devcontainer/devcontainer.json", adapt_devcontainer);
    import_file(survey, workspace, ".devcontainer.json", adapt_devcontainer);
}
