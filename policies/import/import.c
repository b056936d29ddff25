#include "policies/import/importer.h"

#include "share/base/memory.h"
#include "share/base/text.h"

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

void importer_skip_rest(struct importer *importer, struct json_object *object, const char *prefix,
                        const char *why)
{
    FOR_EACH_JSON_MEMBER (at, object) {
        AUTO_FREE char *what = string_format("%s%s", prefix, (const char *)lh_entry_k(at));
        if (!text_equal(what, "$schema"))
            importer_skip(importer, what, why ?: "the import has no line for it");
    }
}

int import_parse(const struct import_source *source, struct json_object **settings,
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

static const struct format {
    void (*import)(struct importer *importer, struct json_object *settings);
    const char *keys;
    const char *file_names[2]; /* how they end */
} formats[] = {
    { import_claude, "permissions sandbox hooks model", { 0 } },
    { import_srt, "network filesystem", { "srt-settings.json" } },
    { import_devcontainer,
      "image build dockerComposeFile containerEnv remoteEnv forwardPorts appPort mounts "
      "workspaceMount hostRequirements features",
      { "devcontainer.json" } },
    { import_claude,
      "env enabledPlugins extraKnownMarketplaces statusLine outputStyle apiKeyHelper attribution "
      "includeCoAuthoredBy alwaysThinkingEnabled cleanupPeriodDays enableAllProjectMcpServers "
      "enabledMcpjsonServers disabledMcpjsonServers",
      { "settings.json", "settings.local.json" } },
};

static const struct format *find_format(struct json_object *settings, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (has_any(settings, formats[i].keys))
            return &formats[i];
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        for (size_t k = 0; k < COUNT_OF(formats[i].file_names) && formats[i].file_names[k]; k++)
            if (text_ends(name, formats[i].file_names[k]))
                return &formats[i];
    return NULL;
}

int import_settings(const struct import_source *source, struct string_list *lines,
                    struct string_list *notes, struct error *error)
{
    AUTO_JSON struct json_object *settings = NULL;
    int result = import_parse(source, &settings, error);
    if (result < 0)
        return result;
    const struct format *format = find_format(settings, source->name);
    if (!format)
        return error_message(
            error, EINVAL,
            "%s:1: these are not the settings of Claude Code, srt or a dev container",
            source->name);
    struct importer importer = { .source = source, .notes = notes, .error = error };
    importer_find_models(&importer, source->in_force);
    format->import(&importer, settings);
    result = importer.result < 0 ? importer.result : importer_review(&importer, lines);
    lines_release(&importer.lines);
    hash_table_release(&importer.seen, NULL);
    hash_table_release(&importer.soft_asks, NULL);
    hash_table_release(&importer.withheld, NULL);
    string_list_release(&importer.model_hosts);
    return result;
}
