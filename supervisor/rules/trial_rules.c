#include "supervisor/rules/trial_rules.h"

#include "policies/content/plain_values.h"
#include "policies/parse/tokens.h"
#include "policies/redact/redact.h"
#include "policies/redact/secret_names.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/rules/environment.h"
#include "supervisor/rules/system_lines.h"

static const char *const own_lines[] = {
    /* base moves these into the cache. An installer must put its files where they are to stay. */
    "env CARGO_HOME GOPATH PNPM_HOME UV_TOOL_DIR UV_TOOL_BIN_DIR",
    "allow read ~/.cargo/{registry,git,.crates.toml,.crates2.json,.global-cache,.package-cache*}",
    "allow read ~/go/{bin,pkg}",
    "allow read ~/.local/share/pnpm",

    /* Installers look in these for their own lines before they add them. */
    "mask read ~/.{kshrc,mkshrc,cshrc,tcshrc,xonshrc,xprofile,zlogout}",
    "mask read ~/.config/fish/{config.fish,conf.d}",
};

void trial_rules_add(struct lines *lines)
{
    for (size_t i = 0; i < COUNT_OF(own_lines); i++)
        lines_add(lines, &(struct line){ .text = own_lines[i],
                                         .origin = "try",
                                         .layer = LAYER_PROFILE,
                                         .shipped = true });
}

static const char *only_path(const char *name, const void *names_another)
{
    *(bool *)names_another |= !text_equal(name, "PATH");
    return name;
}

/* A dev container's line may pass on a variable that the person has given it. */
static bool passes_given_variable(const struct line *line)
{
    struct error ignored;
    AUTO_TOKENS struct tokens tokens = { 0 };
    bool names_another = false;
    if (text_equal(line->origin, SYSTEM_ORIGIN))
        tokens_split(line->text, &(struct variables){ only_path, &names_another }, &tokens,
                     &ignored);
    return names_another;
}

static bool holds_in_trial(const struct line *line)
{
    struct error ignored;
    AUTO_TOKENS struct tokens tokens;
    tokens_split(line->text, NULL, &tokens, &ignored);
    size_t first = tokens_have(&tokens, 0, "optional");
    if (tokens_have(&tokens, first, "secret") || tokens_have(&tokens, first, "outside"))
        return false;
    if (tokens_have(&tokens, first, "private"))
        return line->layer == LAYER_BASE;

    /* A variable's name need not tell that it is a credential, so a standing line passes none. And
     * a project's own start-up is not what is being tried. */
    if (tokens_have(&tokens, first, "env") || tokens_have(&tokens, first, "setup") ||
        tokens_have(&tokens, first, "service"))
        return line->layer != LAYER_USER && line->layer != LAYER_PROJECT &&
               !passes_given_variable(line);

    /* Work that git discards is still on the real disk. */
    return line->layer != LAYER_BASE || !text_starts(line->text, "ask exec git ") ||
           tokens_have(&tokens, 3, "push");
}

/* A `secret` line also keeps its variable from any `env` line that would pass it. This one takes
 * over that job, and trial_rules_clean_environment removes what it sets. */
static void withhold_secret(const struct line *line, struct lines *selected)
{
    struct error ignored;
    AUTO_TOKENS struct tokens tokens;
    tokens_split(line->text, NULL, &tokens, &ignored);
    size_t first = tokens_have(&tokens, 0, "optional");
    if (!tokens_have(&tokens, first, "secret") || first + 1 >= tokens.count)
        return;
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, "optional env ");
    token_quote(&text, tokens.items[first + 1].text);
    buffer_add_text(&text, "=" REDACTED);
    lines_add(selected, &(struct line){ text.data, "try", LAYER_COMMAND_LINE, .shipped = true });
}

void trial_rules_select(const struct lines *lines, struct lines *selected)
{
    for (size_t i = 0; i < lines->count; i++)
        if (holds_in_trial(&lines->items[i]))
            lines_add(selected, &lines->items[i]);
    /* Of two lines with the same precedence, the later wins. */
    for (size_t i = 0; i < lines->count; i++)
        withhold_secret(&lines->items[i], selected);
}

static bool is_credential(const char *entry, const struct string_list *agent_keys)
{
    AUTO_FREE char *name = memory_copy(entry, strcspn(entry, "="));
    AUTO_FREE struct redact_span *spans = NULL;
    return value_is_one_of(name, "SSH_AUTH_SOCK GPG_AGENT_INFO GNUPGHOME") ||
           environment_get(agent_keys, name) || text_ends(entry, "=" REDACTED) ||
           secret_name_classify(name, strlen(name), false) != SECRET_NAME_NONE ||
           redact_find(entry, &spans);
}

void trial_rules_clean_environment(struct string_list *environment,
                                   const struct string_list *agent_keys)
{
    struct string_list kept = { 0 };
    for (size_t i = 0; i < environment->count; i++)
        if (!is_credential(environment->items[i], agent_keys))
            string_list_add(&kept, environment->items[i]);
    string_list_release(environment);
    *environment = kept;
}
