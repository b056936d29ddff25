/* import_lines.c - writes the lines and notes of an import. */
#include "policies/import/importer.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <ctype.h>
#include <stdarg.h>

static bool is_new(struct importer *importer, const char *text)
{
    return !hash_table_put(&importer->seen, text, strlen(text), importer);
}

void importer_note(struct importer *importer, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    va_end(arguments);
    if (is_new(importer, text))
        string_list_give(importer->notes, TAKE(text));
}

void importer_skip(struct importer *importer, const char *what, const char *why)
{
    importer_note(importer, "not carried over: %s (%s)", what, why);
}

/* The policy of that line alone, or NULL. */
static struct policy *compile(const struct importer *importer, const char *text,
                              struct error *error)
{
    struct policy_env env = { .home = importer->source->env->home,
                              .workspace = importer->source->env->workspace,
                              .environment = importer->source->env->environment };
    struct line line = { .text = text, .origin = "as a line", .layer = LAYER_USER };
    struct policy *policy = NULL;
    policy_build(&env, &(struct lines){ .items = &line, .count = 1 }, &policy, NULL, error);
    return policy;
}

void importer_add(struct importer *importer, const char *from, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    va_end(arguments);

    struct error error;
    AUTO_POLICY struct policy *policy = compile(importer, text, &error);
    if (!policy)
        importer_skip(importer, from, error.message);
    else if (is_new(importer, text))
        lines_add(&importer->lines,
                  &(struct line){ .text = text, .origin = from, .layer = LAYER_USER });
}

/* A line with a variable that may be unset must be optional. */
static char *path_line(const struct importer *importer, enum verdict verdict, enum kind kind,
                       const char *word)
{
    struct policy_env bare = { .home = importer->source->env->home,
                               .workspace = importer->source->env->workspace };
    AUTO_FREE char *expanded = policy_expand_word(&bare, word);
    return string_format("%s%s %s %s", expanded ? "" : "optional ", verdict_name(verdict),
                         kind_name(kind), word);
}

void importer_add_path(struct importer *importer, const char *from, enum verdict verdict,
                       enum kind kind, const char *word)
{
    AUTO_FREE char *line = path_line(importer, verdict, kind, word);
    if (verdict == VERDICT_ALLOW && text_equal(word, "/tmp"))
        importer_skip(importer, from, "each run has a temporary folder of its own");
    else
        importer_add(importer, from, "%s", line);
}

void importer_add_denial(struct importer *importer, const char *from, enum kind kind,
                         const char *word, bool has_exceptions)
{
    AUTO_FREE char *line =
        path_line(importer, has_exceptions ? VERDICT_ASK : VERDICT_DENY, kind, word);
    if (has_exceptions && !hash_table_get(&importer->seen, line, strlen(line)))
        hash_table_put(&importer->soft_asks, line, strlen(line), importer);
    if (has_exceptions)
        importer_note(importer, "%s became `ask`, since a deny has no exceptions", from);
    importer_add(importer, from, "%s", line);
}

static void add_model_host(const struct rule *rule, const struct request *request, void *data)
{
    struct importer *importer = data;
    if (rule->model)
        string_list_add(&importer->model_hosts, request->target);
}

void importer_find_models(struct importer *importer, const struct lines *lines)
{
    struct error ignored;
    policy_each_allow(importer->source->env, lines, add_model_host, importer, &ignored);
}

static bool covers_model(const struct importer *importer, const char *word)
{
    struct error ignored;
    AUTO_FREE char *line = string_format("deny connect %s", word);
    AUTO_POLICY struct policy *policy = compile(importer, line, &ignored);
    for (size_t i = 0; policy && i < importer->model_hosts.count; i++) {
        struct request request = { KIND_CONNECT, OP_CONNECT,
                                   .target = importer->model_hosts.items[i],
                                   .actor.kind = ACTOR_AGENT };
        if (policy_decide(policy, &request).rule)
            return true;
    }
    return false;
}

/* Why the host, in an `allow`, would mean more here than in the source; or NULL. */
static const char *host_fault(const char *host)
{
    if (strchr(host, '/') || strchr("~.@", *host))
        return "it is not a host name";
    bool leading_star = text_starts(host, "*.") || text_starts(host, "*:");
    return strchr(host + leading_star, '*') ? "here a * would also match dots" : NULL;
}

void importer_add_host(struct importer *importer, const char *from, enum verdict verdict,
                       const char *host)
{
    AUTO_BUFFER struct buffer word = { 0 };
    AUTO_FREE char *copy = string_copy(host);
    for (char *rest = copy, *part; (part = strsep(&rest, "*"));) {
        if (*part)
            token_quote(&word, part);
        buffer_add_text(&word, rest ? "*" : "");
    }
    if (verdict == VERDICT_ALLOW && host_fault(host)) {
        importer_skip(importer, from, host_fault(host));
    } else if (verdict == VERDICT_DENY && text_equal(host, "*")) {
        importer_add(importer, from, "network model-only");
        importer_note(importer, "%s became `network model-only`, which spares the model", from);
    } else if (verdict == VERDICT_DENY && covers_model(importer, buffer_text(&word))) {
        importer_add(importer, from, "ask connect %s", word.data);
        importer_note(importer, "%s became `ask`, since a deny would block the model", from);
    } else {
        importer_add(importer, from, "%s connect %s", verdict_name(verdict), buffer_text(&word));
    }
}

/* The size of the set, such as [a-z], at the start of the text; else 0. */
static size_t set_size(const char *text)
{
    if (*text != '[')
        return 0;
    size_t first = 1 + (text[1] == '!' || text[1] == '^');
    size_t end = first + (text[first] == ']');
    end += strcspn(text + end, "[]/");
    return text[end] == ']' ? end + 1 : 0;
}

static bool is_plain_set(const char *set, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (!isalnum((unsigned char)set[i]) && !strchr("[]!^-_.+", set[i]))
            return false;
    return size > 0;
}

static void flush_literal(struct buffer *word, struct buffer *literal)
{
    if (literal->length)
        token_quote(word, literal->data);
    buffer_resize(literal, 0);
}

/* Appends the pattern to the word. Returns why that cannot be done, or NULL. */
static const char *add_wildcards(struct buffer *word, const char *pattern, enum verdict verdict)
{
    AUTO_BUFFER struct buffer literal = { 0 };
    for (const char *at = pattern; *at;) {
        size_t size = *at == '*' ? strspn(at, "*") : *at == '?' ? 1 : set_size(at);
        if (text_starts(at, "[[:") || (*at == '[' && size && !is_plain_set(at, size)))
            return "a set here takes only letters, digits and ranges";
        if (!size) {
            at += *at == '\\' && at[1];
            buffer_add_byte(&literal, *at++);
            continue;
        }
        if (*at != '*' && verdict == VERDICT_ALLOW)
            return "an `allow` takes only * and **";
        flush_literal(word, &literal);
        /* Several stars are one, unless they are a whole name. */
        bool any_depth = size == 2 && (at == pattern || at[-1] == '/') && strchr("/", at[2]);
        buffer_add(word, at, *at == '*' && !any_depth ? 1 : size);
        at += size;
    }
    flush_literal(word, &literal);
    return NULL;
}

char *importer_pattern(struct importer *importer, const char *from, enum verdict verdict,
                       const char *base, const char *pattern)
{
    bool whole = text_equal(pattern, ".") || text_equal(pattern, "**");
    size_t size = whole ? 0 : strlen(pattern) - (text_ends(pattern, "/**") ? 3 : 0);
    while (size &&
           (pattern[size - 1] == '/' || (size > 1 && !strncmp(pattern + size - 2, "/.", 2))))
        size--;
    AUTO_FREE char *trimmed = memory_copy(pattern, size);
    AUTO_BUFFER struct buffer word = { 0 };
    buffer_add_format(&word, "%s%s", base, size || !*base ? "/" : "");
    const char *fault = add_wildcards(&word, trimmed, verdict);
    if (fault)
        importer_skip(importer, from, fault);
    return fault ? NULL : buffer_take(&word);
}

char *importer_plain_pattern(struct importer *importer, const char *from, enum verdict verdict,
                             const char *base, const char *pattern)
{
    bool in_home = text_equal(pattern, "~") || text_starts(pattern, "~/");
    const char *rest = pattern + (in_home || text_starts(pattern, "./"));
    return importer_pattern(importer, from, verdict,
                            *pattern == '/' ? ""
                            : in_home       ? "~"
                                            : base,
                            rest + strspn(rest, "/"));
}

bool importer_is_variable(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            return false;
    return *name && !isdigit((unsigned char)*name);
}

/* The word's clean path with a slash at its end, so that it is a prefix of all within it. */
static char *path_key(const struct importer *importer, const char *word)
{
    AUTO_FREE char *expanded = policy_expand_word(importer->source->env, word);
    AUTO_FREE char *path = expanded ? path_clean(importer->source->env->workspace, expanded) : NULL;
    return path ? string_format("%s/", text_equal(path, "/") ? "" : path) : NULL;
}

void path_set_add(struct string_list *set, const struct importer *importer, const char *word)
{
    char *key = path_key(importer, word);
    if (key)
        string_list_give(set, key);
}

static int compare_to_prefix(const void *prefix, const void *item)
{
    return strncmp(prefix, *(char *const *)item, strlen(prefix));
}

bool path_set_has_within(const struct string_list *set, const struct importer *importer,
                         const char *word)
{
    AUTO_FREE char *key = path_key(importer, word);
    return key && set->count &&
           bsearch(key, set->items, set->count, sizeof *set->items, compare_to_prefix);
}
