#include "audit/store/entry.h"

#include "share/base/memory.h"

#include <stddef.h>
#include <string.h>

void entry_read(sqlite3_stmt *statement, struct audit_entry *entry)
{
    int64_t *numbers[] = { &entry->id,   &entry->flags, &entry->run,    &entry->time_ms,
                           &entry->seq,  &entry->pid,   &entry->ref,    &entry->count,
                           &entry->link, &entry->step,  &entry->rule_id };
    const char **texts[] = { &entry->rule, &entry->rule_origin, &entry->result, &entry->target,
                             &entry->extra };
    int column = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = sqlite3_column_int64(statement, column++);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = db_text(statement, column++);
}

enum { NUMBERS_SIZE = offsetof(struct audit_entry, rule), TEXT_COUNT = 5 };

/* Layout: the numbers, then each text's size including its NUL (0 for NULL), then the texts. */
void entry_pack(struct buffer *out, const struct audit_entry *entry)
{
    const char *texts[TEXT_COUNT] = { entry->rule, entry->rule_origin, entry->result, entry->target,
                                      entry->extra };
    uint32_t sizes[TEXT_COUNT];
    for (size_t i = 0; i < TEXT_COUNT; i++)
        sizes[i] = texts[i] ? (uint32_t)strlen(texts[i]) + 1 : 0;
    buffer_add(out, entry, NUMBERS_SIZE);
    buffer_add(out, sizes, sizeof sizes);
    for (size_t i = 0; i < TEXT_COUNT; i++)
        buffer_add(out, texts[i], sizes[i]);
}

size_t entry_unpack(const char *bytes, struct audit_entry *entry)
{
    const char **texts[TEXT_COUNT] = { &entry->rule, &entry->rule_origin, &entry->result,
                                       &entry->target, &entry->extra };
    uint32_t sizes[TEXT_COUNT];
    memcpy(entry, bytes, NUMBERS_SIZE);
    memcpy(sizes, bytes + NUMBERS_SIZE, sizeof sizes);
    size_t at = NUMBERS_SIZE + sizeof sizes;
    for (size_t i = 0; i < TEXT_COUNT; i++) {
        *texts[i] = sizes[i] ? bytes + at : NULL;
        at += sizes[i];
    }
    return at;
}

bool entry_check_packed(const char *bytes, size_t size)
{
    for (size_t at = 0; at < size;) {
        uint32_t sizes[TEXT_COUNT];
        if (size - at < NUMBERS_SIZE + sizeof sizes)
            return false;
        memcpy(sizes, bytes + at + NUMBERS_SIZE, sizeof sizes);
        at += NUMBERS_SIZE + sizeof sizes;
        for (size_t i = 0; i < TEXT_COUNT; at += sizes[i++])
            if (sizes[i] > size - at || (sizes[i] && bytes[at + sizes[i] - 1]))
                return false;
    }
    return true;
}

struct json_object *entry_extra(const struct audit_entry *entry)
{
    return entry->extra ? json_parse_line(entry->extra, strlen(entry->extra)) : NULL;
}

static struct json_object *ensure_object(struct json_object **extra)
{
    if (!*extra)
        *extra = json_object_new_object();
    return *extra;
}

void extra_set_text(struct json_object **extra, const char *key, const char *text)
{
    if (text)
        json_set_text(ensure_object(extra), key, text);
}

void extra_set_int(struct json_object **extra, const char *key, int64_t value)
{
    if (value)
        json_set_int(ensure_object(extra), key, value);
}

const char *extra_text(struct json_object *extra)
{
    int style = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
    return extra ? json_object_to_json_string_ext(extra, style) : NULL;
}

static const char *read_word(const char *at, struct buffer *word)
{
    char quote = 0;
    for (; *at && (quote || !strchr(" \t", *at)); at++)
        if (*at == quote)
            quote = 0;
        else if (!quote && strchr("'\"", *at))
            quote = *at;
        else if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1]))))
            buffer_add_byte(word, *++at);
        else
            buffer_add_byte(word, *at);
    return at;
}

void entry_unquote(const char *line, struct string_list *words)
{
    while (*(line += strspn(line, " \t"))) {
        struct buffer word = { 0 };
        line = read_word(line, &word);
        string_list_give(words, buffer_take(&word));
    }
}
