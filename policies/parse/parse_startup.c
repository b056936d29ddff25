/* parse_startup.c - reads the lines that prepare a run: `copy`, `setup` and `service`.
 *
 * The command of a `setup` or `service` line is left as written for the sandbox's shell. So its
 * variables are the run's, and none of gatehouse's own environment can get into it. */
#include "policies/parse/parse_internal.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#define BLANKS " \t\r"
#define SETUP_USAGE "write `setup [--always] [--may-fail|--background] COMMAND`"
#define SERVICE_USAGE                                                                              \
    "write `service [--name NAME] [--ready PORT|CHECK|none] [--timeout DURATION] COMMAND`"

enum { MAX_STARTUP_LINES = 100, MAX_NAME = 40 };

/* The end of the shell word at text, or NULL if it leaves a quote open. */
static const char *word_end(const char *text)
{
    for (char quote = 0;; text++) {
        if (!*text)
            return quote ? NULL : text;
        if (!quote && strchr(BLANKS, *text))
            return text;
        if (*text == '\\' && quote != '\'' && text[1])
            text++;
        else if (!quote && text_starts(text, "$'"))
            quote = *text++;
        else if (!quote && strchr("'\"", *text))
            quote = *text;
        else if (*text == (quote == '$' ? '\'' : quote))
            quote = 0;
    }
}

/* Moves past the next word if it is that keyword. */
static bool take_keyword(const char **at, const char *keyword)
{
    size_t size = strcspn(*at, BLANKS);
    if (size != strlen(keyword) || strncasecmp(*at, keyword, size) != 0)
        return false;
    *at += size + strspn(*at + size, BLANKS);
    return true;
}

/* Moves past the next word, and returns it without its quotes. NULL if there is none. */
static const char *take_value(struct policy_builder *builder, const char **at)
{
    const char *end = word_end(*at);
    AUTO_FREE char *word = memory_copy(*at, (size_t)(end - *at));
    AUTO_TOKENS struct tokens tokens;
    *at = end + strspn(end, BLANKS);
    bool is_word = tokens_split(word, NULL, &tokens, builder->error) == 0 && tokens.count == 1;
    return is_word && *tokens.items->text ? builder_copy(builder, tokens.items->text) : NULL;
}

bool parse_is_startup(const char *text)
{
    text += strspn(text, BLANKS);
    take_keyword(&text, "optional");
    return take_keyword(&text, "setup") || take_keyword(&text, "service");
}

int parse_startup_bounds(const char *text, size_t *start, size_t *end, struct error *error)
{
    if (strchr(text, '\n'))
        return error_message(error, EINVAL, "give one line at a time");
    *start = *end = strspn(text, BLANKS);
    for (const char *at = text + *start; *at && *at != '#'; at += strspn(at, BLANKS)) {
        if (!(at = word_end(at)))
            return error_message(error, EINVAL, "a quote is never closed");
        *end = (size_t)(at - text);
    }
    return 0;
}

static bool read_ready(const char *value, struct startup_setting *line)
{
    int64_t port;
    if (!value)
        return false;
    if (!value[strspn(value, "0123456789")]) {
        line->ready = READY_PORT;
        line->port = number_parse(value, 1, UINT16_MAX, &port) ? (uint16_t)port : 0;
        return line->port != 0;
    }
    line->ready = strcasecmp(value, "none") == 0 ? READY_AT_ONCE : READY_CHECK;
    line->check = line->ready == READY_CHECK ? value : NULL;
    return true;
}

static bool is_name(const char *text)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    return text && !text[strspn(text, letters)] && strlen(text) <= MAX_NAME && *text != '-';
}

static bool read_setup_option(const char **at, struct startup_setting *line)
{
    if (take_keyword(at, "--always"))
        line->always = true;
    else if (take_keyword(at, "--may-fail"))
        line->may_fail = true;
    else if (take_keyword(at, "--background"))
        line->background = line->may_fail = true;
    else
        return false;
    return true;
}

static bool read_option(struct policy_builder *builder, const char **at,
                        struct startup_setting *line)
{
    if (!line->is_service)
        return read_setup_option(at, line);
    if (take_keyword(at, "--name"))
        return is_name(line->name = take_value(builder, at));
    if (take_keyword(at, "--ready"))
        return read_ready(take_value(builder, at), line);
    const char *value = take_keyword(at, "--timeout") ? take_value(builder, at) : NULL;
    return value && duration_parse(value, &line->timeout_ms) && line->timeout_ms > 0;
}

static const char *const *keep_words(struct policy_builder *builder, const char *const *words,
                                     size_t count)
{
    const char **kept = builder_new(builder, (count + 1) * sizeof *kept);
    for (size_t i = 0; i < count; i++)
        kept[i] = builder_copy(builder, words[i]);
    return kept;
}

static int read_words(struct policy_builder *builder, struct startup_setting *line)
{
    AUTO_TOKENS struct tokens tokens;
    if (tokens_split(line->command, NULL, &tokens, builder->error) < 0)
        return -EINVAL;
    AUTO_FREE const char **words = memory_new(tokens.count * sizeof *words);
    for (size_t i = 0; i < tokens.count; i++)
        words[i] = tokens.items[i].text;
    line->argv = keep_words(builder, words, tokens.count);
    return 0;
}

/* A built-in profile's line comes first, since it cannot need the project's. Then come the layers
 * from the most general, and within one the lines as written. */
static unsigned stage_of(const struct line *line)
{
    return line->shipped ? 0 : 1 + LAYER_BASE - line->layer;
}

static bool is_same_service(const struct startup_setting *a, const struct startup_setting *b)
{
    return a->is_service && b->is_service &&
           (a->name || b->name ? text_equal(a->name, b->name) : text_equal(a->command, b->command));
}

static int add_startup(struct policy_builder *builder, const struct startup_setting *line)
{
    struct settings *settings = &builder->policy->settings;
    for (size_t i = 0; i < settings->startup_count; i++) {
        struct startup_setting *other = &settings->startup[i];
        if (!is_same_service(other, line))
            continue;
        if (line->stage < other->stage)
            return 0;
        memmove(other, other + 1, (--settings->startup_count - i) * sizeof *other);
        break;
    }
    if (settings->startup_count == MAX_STARTUP_LINES)
        return builder_error(builder, "a policy can have at most %d `setup` and `service` lines",
                             MAX_STARTUP_LINES);
    size_t at = settings->startup_count++;
    settings->startup = memory_resize(settings->startup, at + 1, sizeof *line);
    for (; at && settings->startup[at - 1].stage > line->stage; at--)
        settings->startup[at] = settings->startup[at - 1];
    settings->startup[at] = *line;
    return 0;
}

int parse_startup(struct policy_builder *builder)
{
    const char *at = builder->line->text;
    take_keyword(&at, "optional");
    struct startup_setting line = { .origin = builder->line->origin,
                                    .stage = stage_of(builder->line),
                                    .is_service = !take_keyword(&at, "setup") };
    if (line.is_service)
        take_keyword(&at, "service");
    bool valid = true, shell = true;
    while (valid && shell && *at == '-') {
        shell = !take_keyword(&at, "--no-shell");
        valid = !shell || read_option(builder, &at, &line);
    }
    if (!valid || !*at)
        return builder_error(builder, "%s", line.is_service ? SERVICE_USAGE : SETUP_USAGE);
    line.command = at;
    if (shell)
        line.argv = keep_words(builder, (const char *[]){ "/bin/sh", "-c", at }, 3);
    else if (read_words(builder, &line) < 0)
        return -EINVAL;
    return add_startup(builder, &line);
}

int parse_copy(struct policy_builder *builder, const struct policy_token *words, size_t count)
{
    const char *workspace = builder->env->workspace;
    struct string_list *copies = &builder->policy->settings.copies;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = path_clean(workspace, words[i].text);
        if (!path_within(path, workspace) || text_equal(path, workspace))
            return builder_error(builder,
                                 "`copy` takes files and folders inside the project, not `%.200s`",
                                 words[i].text);
        const char *relative = path + strlen(workspace) + (strlen(workspace) > 1);
        if (!string_list_contains(copies, relative))
            string_list_add(copies, relative);
    }
    return 0;
}
