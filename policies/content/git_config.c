#include "policies/content/git_config.h"

#include "share/base/memory.h"
#include "share/base/text.h"

struct git_config_reader {
    const char *at;
    const char *end;
    struct git_config *config;
    struct git_setting current;
    bool ambiguous_header;
    bool ambiguous_value;
};

/* Not ctype.h, which depends on the locale. */
static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool is_name_byte(char c)
{
    return is_letter(c) || (c >= '0' && c <= '9') || c == '-';
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static char lower(char c)
{
    return is_letter(c) ? (char)(c | 0x20) : c;
}

/* CRLF and the end of the text both read as a newline. */
static char next(struct git_config_reader *reader)
{
    if (reader->at == reader->end)
        return '\n';
    if (reader->at[0] == '\r' && reader->at + 1 < reader->end && reader->at[1] == '\n')
        reader->at++;
    return *reader->at++;
}

static void skip_line(struct git_config_reader *reader)
{
    while (next(reader) != '\n')
        continue;
}

static bool read_subsection(struct git_config_reader *reader, struct buffer *name)
{
    char c;
    while (is_blank(c = next(reader)))
        continue;
    if (c != '"')
        return false;
    buffer_add_byte(name, '.');
    while ((c = next(reader)) != '"') {
        if (c == '\\') {
            c = next(reader);
            reader->ambiguous_header |= c != '\\' && c != '"';
        }
        if (c == '\n')
            return false;
        buffer_add_byte(name, c);
    }
    return next(reader) == ']';
}

static bool read_header(struct git_config_reader *reader)
{
    AUTO_BUFFER struct buffer name = { 0 };
    char c;
    while (is_name_byte(c = next(reader)) || c == '.')
        buffer_add_byte(&name, lower(c));
    reader->ambiguous_header = strchr(buffer_text(&name), '.');
    bool closed = is_blank(c) ? read_subsection(reader, &name) : c == ']';
    if (!closed || !name.length)
        return false;
    char *section = arena_text(&reader->config->text, name.data);
    char *dot = strchr(section, '.');
    if (dot)
        *dot = 0;
    reader->current.section = section;
    reader->current.subsection = dot ? dot + 1 : NULL;
    return true;
}

static bool read_escape(struct git_config_reader *reader, struct buffer *value)
{
    static const char written[] = "tbn\\\"", meant[] = "\t\b\n\\\"";
    char c = next(reader);
    const char *found = strchr(written, c);
    if (found)
        buffer_add_byte(value, meant[found - written]);
    reader->ambiguous_value |= c == '\n';
    return found || c == '\n';
}

static bool read_value(struct git_config_reader *reader, struct buffer *value)
{
    bool quoted = false;
    size_t kept = 0; /* the length without trailing blanks */
    bool had_tab = false;
    for (char c; (c = next(reader)) != '\n';) {
        if (!quoted && (c == '#' || c == ';')) {
            skip_line(reader);
            break;
        }
        if (!quoted && is_blank(c)) {
            had_tab |= value->length && c != ' ';
            if (value->length)
                buffer_add_byte(value, c);
            continue;
        }
        /* Before version 2.45, git turned each blank within a value into a space. */
        reader->ambiguous_value |= had_tab;
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            buffer_add_byte(value, c);
        else if (!read_escape(reader, value))
            return false;
        kept = value->length;
    }
    if (kept < value->length)
        buffer_resize(value, kept);
    return !quoted;
}

static void add_setting(struct git_config *config, const struct git_setting *setting)
{
    size_t count = config->count++;
    if ((count & (count - 1)) == 0)
        config->items = memory_resize(config->items, count * 2 + 1, sizeof *config->items);
    config->items[count] = *setting;
}

static bool read_setting(struct git_config_reader *reader)
{
    struct arena *memory = &reader->config->text;
    const char *start = reader->at - 1;
    while (reader->at < reader->end && is_name_byte(*reader->at))
        reader->at++;
    char *key = arena_copy(memory, start, (size_t)(reader->at - start));
    for (char *at = key; *at; at++)
        *at = lower(*at);

    AUTO_BUFFER struct buffer value = { 0 };
    char c;
    while ((c = next(reader)) == ' ' || c == '\t')
        continue;
    reader->ambiguous_value = false;
    if (c != '\n' && (c != '=' || !read_value(reader, &value)))
        return false;

    struct git_setting setting = reader->current;
    setting.key = key;
    setting.value = c == '=' ? arena_text(memory, buffer_text(&value)) : NULL;
    if (reader->ambiguous_header || reader->ambiguous_value)
        setting.ambiguous = arena_copy(memory, start, (size_t)(reader->at - start));
    add_setting(reader->config, &setting);
    return true;
}

bool git_config_parse(const struct buffer *text, struct git_config *config)
{
    const char *start = buffer_text(text);
    struct git_config_reader reader = {
        .at = start, .end = start + strlen(start), .config = config, .current.section = ""
    };
    if (text_starts(start, "\xef\xbb\xbf"))
        reader.at += 3;
    while (reader.at < reader.end) {
        char c = next(&reader);
        if (c == '\n' || is_blank(c))
            continue;
        if (c == '#' || c == ';')
            skip_line(&reader);
        else if (c == '[' ? !read_header(&reader) : !is_letter(c) || !read_setting(&reader))
            return false;
    }
    return reader.end == start + text->length;
}

void git_config_release(struct git_config *config)
{
    free(config->items);
    arena_release(&config->text);
    *config = (struct git_config){ 0 };
}

bool git_setting_is(const struct git_setting *setting, const char *pattern)
{
    size_t length = strlen(setting->section);
    if (strncmp(pattern, setting->section, length) != 0 || pattern[length] != '.')
        return false;
    const char *key = pattern + length + 1;
    if (text_starts(key, "*.") != (setting->subsection != NULL))
        return false;
    key += setting->subsection ? 2 : 0;
    return text_equal(key, "*") || text_equal(key, setting->key);
}

const char *git_config_value(const struct git_config *config, const char *pattern)
{
    for (size_t i = config->count; i-- > 0;)
        if (git_setting_is(&config->items[i], pattern))
            return config->items[i].value;
    return NULL;
}
