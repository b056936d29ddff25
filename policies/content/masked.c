#include "policies/content/masked.h"

#include "share/base/digest.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <stdio.h>
#include <string.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

enum {
    ID_LENGTH = 12,
    PLACEHOLDER_LENGTH = sizeof MASKED_PREFIX - 1 + ID_LENGTH,
    MAX_LEAD = 80,
    MIN_TOKEN = 16,
    MAX_NAMES = 40,
};

struct credential {
    struct redact_span value;
    size_t placeholder;                /* where that is in the masked content */
    const struct value_source *source; /* set only for restoring */
};

struct value_source {
    const struct buffer *content;
    struct buffer masked;
    struct credential *found;
    struct credential_host *hosts;
    size_t count;
};

struct returned_value {
    struct redact_span value; /* in the restored content */
    const struct credential_host *host;
};

static size_t find_credentials(const struct buffer *content, struct redact_span **spans)
{
    const char *text = buffer_text(content);
    size_t token = strspn(text, LETTERS DIGITS "+/_-");
    token += strspn(text + token, "=");
    bool is_token = token >= MIN_TOKEN && !text[token + strspn(text + token, "\r\n")] &&
                    strpbrk(text, DIGITS) && !text_starts(text, MASKED_PREFIX);
    bool binary = strlen(text) < content->length;
    if (!binary && !is_token)
        return credential_spans_refine(text, spans, redact_find(text, spans));
    *spans =
        memory_copy(&(struct redact_span){ 0, binary ? content->length : token }, sizeof **spans);
    return 1;
}

static struct redact_span line_around(const struct buffer *text, size_t at)
{
    const char *before = at ? memrchr(text->data, '\n', at) : NULL;
    const char *after = memchr(text->data + at, '\n', text->length - at);
    size_t start = before ? (size_t)(before + 1 - text->data) : 0;
    size_t end = after ? (size_t)(after - text->data) : text->length;
    return (struct redact_span){ start, end - start - (text->data[end - 1] == '\r') };
}

/* It is named by the text before it on its line, and by how often that has come before. */
static void add_placeholder(const char *path, const struct hash_table *retired,
                            struct hash_table *leads, struct buffer *masked)
{
    size_t length = 0;
    while (length < MAX_LEAD && length < masked->length &&
           masked->data[masked->length - length - 1] != '\n')
        length++;
    AUTO_FREE char *lead = memory_copy(buffer_text(masked) + masked->length - length, length);
    size_t *count = hash_table_get(leads, lead, length + 1);
    if (!count)
        hash_table_put(leads, lead, length + 1, count = memory_new(sizeof *count));
    AUTO_FREE char *place = string_format("%zu %s\n%s", (*count)++, lead, path);
    char placeholder[PLACEHOLDER_LENGTH + 1];
    snprintf(placeholder, sizeof placeholder, MASKED_PREFIX "%.*s", ID_LENGTH,
             sha256_hex(place, strlen(place)).text);
    while (hash_table_get(retired, placeholder, PLACEHOLDER_LENGTH))
        snprintf(placeholder, sizeof placeholder, MASKED_PREFIX "%.*s", ID_LENGTH,
                 sha256_hex(placeholder, PLACEHOLDER_LENGTH).text);
    buffer_add_text(masked, placeholder);
}

/* The first at or after `from` that is whole, or NULL. */
static const char *next_placeholder(const struct buffer *text, const char *from)
{
    const char *end = buffer_text(text) + text->length;
    const char *found = memmem(from, (size_t)(end - from), MASKED_PREFIX, strlen(MASKED_PREFIX));
    return found && end - found >= PLACEHOLDER_LENGTH ? found : NULL;
}

#define FOR_EACH_PLACEHOLDER(at, text)                                                             \
    for (const char *(at) = buffer_text(text); ((at) = next_placeholder(text, at));                \
         (at) += PLACEHOLDER_LENGTH)

static void index_placeholders(struct hash_table *set, const struct buffer *text)
{
    FOR_EACH_PLACEHOLDER (at, text)
        hash_table_put(set, at, PLACEHOLDER_LENGTH, set);
}

void masked_add_placeholders(struct buffer *list, const struct buffer *text,
                             const struct buffer *except)
{
    struct hash_table seen = { 0 };
    index_placeholders(&seen, list);
    index_placeholders(&seen, except);
    FOR_EACH_PLACEHOLDER (at, text)
        if (!hash_table_put(&seen, at, PLACEHOLDER_LENGTH, &seen))
            buffer_add_format(list, "%.*s\n", PLACEHOLDER_LENGTH, at);
    hash_table_release(&seen, NULL);
}

/* `masked` is empty. The caller frees *found. */
static size_t mask(const char *path, const struct masked_version *version, struct buffer *masked,
                   struct credential **found)
{
    const struct buffer *content = &version->content;
    AUTO_FREE struct redact_span *spans = NULL;
    size_t count = find_credentials(content, &spans), done = 0;
    struct hash_table leads = { 0 }, retired = { 0 };
    index_placeholders(&retired, &version->retired);
    *found = memory_resize(NULL, count, sizeof **found);
    for (size_t i = 0; i < count; i++) {
        buffer_add(masked, content->data + done, spans[i].start - done);
        (*found)[i] = (struct credential){ spans[i], .placeholder = masked->length };
        add_placeholder(path, &retired, &leads, masked);
        done = spans[i].start + spans[i].length;
    }
    buffer_add(masked, buffer_text(content) + done, content->length - done);
    hash_table_release(&leads, free);
    hash_table_release(&retired, NULL);
    return count;
}

size_t masked_make_version(const char *path, const struct masked_version *version,
                           struct buffer *masked)
{
    AUTO_FREE struct credential *found = NULL;
    return mask(path, version, masked, &found);
}

size_t masked_make(const char *path, const struct buffer *content, struct buffer *masked)
{
    return masked_make_version(path, &(struct masked_version){ .content = *content }, masked);
}

static struct credential_host *find_hosts(const struct buffer *content,
                                          const struct credential *found, size_t count)
{
    AUTO_FREE struct redact_span *spans = memory_resize(NULL, count, sizeof *spans);
    for (size_t i = 0; i < count; i++)
        spans[i] = found[i].value;
    return credential_hosts_find(buffer_text(content), spans, count);
}

size_t masked_list(const char *path, const struct buffer *content, struct masked_credential **list)
{
    AUTO_BUFFER struct buffer masked = { 0 };
    AUTO_FREE struct credential *found = NULL;
    size_t count = mask(path, &(struct masked_version){ .content = *content }, &masked, &found);
    AUTO_FREE struct credential_host *hosts = find_hosts(content, found, count);
    *list = memory_resize(NULL, count, sizeof **list);
    for (size_t i = 0; i < count; i++)
        (*list)[i] = (struct masked_credential){ found[i].value, hosts[i],
                                                 memory_copy(masked.data + found[i].placeholder,
                                                             PLACEHOLDER_LENGTH) };
    return count;
}

void masked_list_free(struct masked_credential *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(list[i].host.name);
        free(list[i].placeholder);
    }
    free(list);
}

static bool is_same_line(const struct buffer *a, size_t in_a, const struct buffer *b, size_t in_b)
{
    struct redact_span one = line_around(a, in_a), other = line_around(b, in_b);
    return one.length == other.length && in_a - one.start == in_b - other.start &&
           memcmp(a->data + one.start, b->data + other.start, one.length) == 0;
}

/* Else a run could move a value to where a masked read shows it, or under another host's heading,
 * where a later run would send it to that host. */
static bool stay_protected(const struct buffer *restored, const struct buffer *put_back)
{
    const struct returned_value *returned = (const void *)put_back->data;
    AUTO_FREE struct redact_span *spans = NULL;
    size_t count = find_credentials(restored, &spans), at = 0;
    struct credential_host *hosts = credential_hosts_find(buffer_text(restored), spans, count);
    bool safe = true;
    for (size_t i = 0; safe && i < put_back->length / sizeof *returned; i++) {
        struct redact_span value = returned[i].value;
        while (at < count && spans[at].start + spans[at].length < value.start + value.length)
            at++;
        safe = at < count && spans[at].start <= value.start &&
               credential_hosts_equal(&hosts[at], returned[i].host);
    }
    credential_hosts_free(hosts, count);
    return safe;
}

static void load_source(const char *path, const struct masked_version *version,
                        struct value_source *source, struct hash_table *by_placeholder)
{
    *source = (struct value_source){ .content = &version->content };
    source->count = mask(path, version, &source->masked, &source->found);
    source->hosts = find_hosts(source->content, source->found, source->count);
    for (struct credential *at = source->found; at < source->found + source->count; at++) {
        at->source = source;
        hash_table_put(by_placeholder, source->masked.data + at->placeholder, PLACEHOLDER_LENGTH,
                       at);
    }
}

static bool put_values_back(struct hash_table *unused, const struct buffer *edited,
                            struct buffer *restored)
{
    AUTO_BUFFER struct buffer put_back = { 0 };
    const char *rest = buffer_text(edited), *end = rest + edited->length, *next;
    while ((next = memmem(rest, (size_t)(end - rest), MASKED_PREFIX, strlen(MASKED_PREFIX)))) {
        const struct credential *credential =
            end - next < PLACEHOLDER_LENGTH ? NULL
                                            : hash_table_remove(unused, next, PLACEHOLDER_LENGTH);
        const struct value_source *source = credential ? credential->source : NULL;
        if (!source || !is_same_line(&source->masked, credential->placeholder, edited,
                                     (size_t)(next - edited->data)))
            return false;
        buffer_add(restored, rest, (size_t)(next - rest));
        struct redact_span value = { restored->length, credential->value.length };
        struct returned_value returned = { value, &source->hosts[credential - source->found] };
        buffer_add(&put_back, &returned, sizeof returned);
        buffer_add(restored, source->content->data + credential->value.start, value.length);
        rest = next + PLACEHOLDER_LENGTH;
    }
    buffer_add(restored, rest, (size_t)(end - rest));
    return stay_protected(restored, &put_back);
}

bool masked_restore(const char *path, const struct masked_version *versions, size_t count,
                    const struct buffer *edited, struct buffer *restored)
{
    AUTO_FREE struct value_source *sources = memory_resize(NULL, count, sizeof *sources);
    struct hash_table unused = { 0 };
    for (size_t i = 0; i < count; i++)
        load_source(path, &versions[i], &sources[i], &unused);
    bool safe = put_values_back(&unused, edited, restored);
    hash_table_release(&unused, NULL);
    for (size_t i = 0; i < count; i++) {
        buffer_release(&sources[i].masked);
        credential_hosts_free(sources[i].hosts, sources[i].count);
        free(sources[i].found);
    }
    return safe;
}

void masked_list_names(const struct buffer *masked, struct buffer *names)
{
    struct buffer lists[2] = { 0 };
    const char *line = buffer_text(masked);
    for (size_t count = 0, length; *line && count < MAX_NAMES; line += length + !!line[length]) {
        length = strcspn(line, "\n");
        const char *name = line + strspn(line, " \t\"");
        name += text_starts(name, "export ") ? strlen("export ") : 0;
        size_t size = strspn(name, LETTERS DIGITS "_.-");
        const char *sign = name + size + strspn(name + size, "\" \t");
        /* A line of base64 ends in its = signs. */
        if (!size || size > MAX_LEAD || !*sign || !strchr("=:", *sign) || strchr("=\r\n", sign[1]))
            continue;
        bool hidden = memmem(line, length, MASKED_PREFIX, strlen(MASKED_PREFIX));
        buffer_add_format(&lists[hidden], "%s%.*s", lists[hidden].length ? ", " : "", (int)size,
                          name);
        count++;
    }
    if (lists[true].length)
        buffer_add_format(names, "! credentials: %s\n", lists[true].data);
    if (lists[false].length)
        buffer_add_format(names, "! left as they are when masked: %s\n", lists[false].data);
    buffer_release(&lists[true]);
    buffer_release(&lists[false]);
}
