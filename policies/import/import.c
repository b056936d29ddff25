#include "policies/import/importer.h"

#include "policies/parse/policy_builder.h"
#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <stdarg.h>

void importer_skip(struct importer *importer, const char *what, const char *why)
{
    string_list_give(importer->notes, string_format("not carried over: %s (%s)", what, why));
}

void importer_add(struct importer *importer, const char *from, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    va_end(arguments);

    struct policy_env env = { .home = importer->source->home,
                              .workspace = importer->source->workspace };
    struct line line = { .text = text, .origin = "as a line", .layer = LAYER_USER };
    AUTO_POLICY struct policy *policy = NULL;
    struct error error;
    if (policy_build(&env, &(struct lines){ .items = &line, .count = 1 }, &policy, NULL, &error) <
        0)
        importer_skip(importer, from, error.message);
    else if (!string_list_contains(importer->lines, text))
        string_list_give(importer->lines, TAKE(text));
}

static size_t line_at(const struct import_source *source, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && i + 1 < source->size; i++)
        line += source->text[i] == '\n';
    return line;
}

static void type_error(struct importer *importer, const char *key, const char *expected)
{
    const struct import_source *source = importer->source;
    AUTO_FREE char *quoted = string_format("\"%s\"", key);
    const char *found = memmem(source->text, source->size, quoted, strlen(quoted));
    if (importer->result == 0)
        importer->result = error_message(
            importer->error, EINVAL, "%s:%zu: %s must be %s", source->name,
            line_at(source, found ? (size_t)(found - source->text) : 0), quoted, expected);
}

struct json_object *importer_take(struct importer *importer, struct json_object *object,
                                  const char *key, enum json_type type)
{
    AUTO_JSON struct json_object *value = json_object_get(json_object_object_get(object, key));
    if (object)
        json_object_object_del(object, key);
    if (!value || json_object_is_type(value, type))
        return TAKE(value);
    type_error(importer, key, type == json_type_array ? "a list" : "an object");
    return NULL;
}

void importer_take_words(struct importer *importer, struct json_object *object, const char *key,
                         struct string_list *words)
{
    AUTO_JSON struct json_object *array = importer_take(importer, object, key, json_type_array);
    for (size_t i = 0; array && i < json_object_array_length(array); i++) {
        struct json_object *item = json_object_array_get_idx(array, i);
        const char *text = json_object_get_string(item);
        if (json_object_is_type(item, json_type_string) && *text &&
            strlen(text) == (size_t)json_object_get_string_len(item))
            string_list_add(words, text);
        else
            type_error(importer, key, "a list of strings that are not empty");
    }
}

void importer_skip_rest(struct importer *importer, struct json_object *object, const char *prefix)
{
    if (!object)
        return;
    for (struct lh_entry *at = lh_table_head(json_object_get_object(object)); at; at = at->next) {
        AUTO_FREE char *what = string_format("%s%s", prefix, (const char *)lh_entry_k(at));
        if (!text_equal(what, "$schema"))
            importer_skip(importer, what, "gatehouse has nothing like it");
    }
}

void importer_quote_glob(struct buffer *out, const char *text)
{
    while (*text) {
        AUTO_FREE char *part = memory_copy(text, strcspn(text, "*"));
        if (*part)
            token_quote(out, part);
        text += strlen(part);
        for (; *text == '*'; text++)
            buffer_add_byte(out, '*');
    }
}

void importer_add_path(struct importer *importer, const char *from, const char *start,
                       const char *base, const char *path)
{
    if (strpbrk(path, "?[{\\") || *path == '!') {
        importer_skip(importer, from, "paths take only * and **");
        return;
    }
    AUTO_FREE char *trimmed =
        string_copy(text_equal(path, ".") || text_equal(path, "**") ? "" : path);
    if (text_ends(trimmed, "/**"))
        trimmed[strlen(trimmed) - 3] = 0;
    while (text_ends(trimmed, "/") || text_ends(trimmed, "/."))
        trimmed[strlen(trimmed) - 1] = 0;
    AUTO_BUFFER struct buffer pattern = { 0 };
    buffer_add_format(&pattern, "%s%s", base, *trimmed || !*base ? "/" : "");
    importer_quote_glob(&pattern, trimmed);
    importer_add(importer, from, "%s %s", start, pattern.data);
}

bool importer_is_in_home(const char *path)
{
    return text_equal(path, "~") || text_starts(path, "~/");
}

void importer_add_plain_path(struct importer *importer, const char *start, const char *base,
                             const char *path)
{
    const char *rest = path + (importer_is_in_home(path) || text_starts(path, "./"));
    importer_add_path(importer, path, start,
                      *path == '/'                ? ""
                      : importer_is_in_home(path) ? "~"
                                                  : base,
                      rest + strspn(rest, "/"));
}

static int parse(const struct import_source *source, struct json_object **settings,
                 struct error *error)
{
    if (memchr(source->text, 0, source->size))
        return error_message(error, EINVAL, "%s:1: a NUL byte; save the file as UTF-8, not UTF-16",
                             source->name);
    /* The newline ends a last comment. */
    AUTO_FREE char *text = string_format("%.*s\n", (int)source->size, source->text);
    if (text_starts(text, "\xef\xbb\xbf"))
        memset(text, ' ', 3);
    struct json_tokener *tokener = json_tokener_new();
    *settings = json_tokener_parse_ex(tokener, text, -1);
    enum json_tokener_error fault = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    const char *cause = fault != json_tokener_success ? json_tokener_error_desc(fault)
                        : !json_object_is_type(*settings, json_type_object) ? "no object"
                        : end < strlen(text) ? "text after the last }"
                                             : NULL;
    if (cause)
        return error_message(error, EINVAL, "%s:%zu: bad JSON: %s", source->name,
                             line_at(source, end), cause);
    return 0;
}

static bool has_any(struct json_object *settings, const char *keys)
{
    AUTO_FREE char *copy = string_copy(keys);
    for (char *rest = copy, *key; (key = strsep(&rest, " "));)
        if (json_object_object_get_ex(settings, key, NULL))
            return true;
    return false;
}

int import_settings(const struct import_source *source, struct string_list *lines,
                    struct string_list *notes, struct error *error)
{
    AUTO_JSON struct json_object *settings = NULL;
    struct importer importer = { source, lines, notes, error, parse(source, &settings, error) };
    if (importer.result < 0)
        return importer.result;
    if (has_any(settings, "permissions sandbox hooks model"))
        import_claude(&importer, settings);
    else if (has_any(settings, "network filesystem"))
        import_srt(&importer, settings, "$WORKSPACE");
    else if (has_any(settings, "image build dockerComposeFile containerEnv remoteEnv forwardPorts "
                               "appPort mounts hostRequirements features"))
        import_devcontainer(&importer, settings);
    else
        return error_message(
            error, EINVAL,
            "%s:1: these are not the settings of Claude Code, srt or a dev container",
            source->name);
    importer_skip_rest(&importer, settings, "");
    return importer.result;
}
