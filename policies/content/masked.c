#include "policies/content/masked.h"

#include "policies/redact/placeholder.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <string.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

enum {
    MAX_SAME_LENGTH_TRIES = 8,
    MAX_LEAD = 80,
    MIN_TOKEN = 16,
    MAX_NAMES = 40,
};

struct credential {
    struct redact_span value;
    struct redact_span placeholder;    /* in the masked content */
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
                    strpbrk(text, DIGITS) && !placeholder_length(text);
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

/* A placeholder follows from the text before it on its line, and from how often that text has come
 * before. It avoids those in `taken`. There are few short ones, so it falls back on a long one. */
static void add_placeholder(const char *path, size_t value_length, struct hash_table *taken,
                            struct hash_table *leads, struct buffer *masked)
{
    size_t length = 0, start = masked->length;
    while (length < MAX_LEAD && length < start && masked->data[start - length - 1] != '\n')
        length++;
    AUTO_FREE char *lead = memory_copy(buffer_text(masked) + start - length, length);
    size_t *count = hash_table_get(leads, lead, length + 1);
    if (!count)
        hash_table_put(leads, lead, length + 1, count = memory_new(sizeof *count));
    AUTO_FREE char *place = string_format("%zu %s\n%s", (*count)++, lead, path);
    for (size_t tries = 0;; tries++) {
        AUTO_FREE char *seed = tries ? string_format("%zu\n%s", tries, place) : string_copy(place);
        if (tries == MAX_SAME_LENGTH_TRIES && value_length < PLACEHOLDER_LONG_LENGTH)
            value_length = PLACEHOLDER_LONG_LENGTH;
        placeholder_add(masked, seed, value_length);
        if (!hash_table_put(taken, masked->data + start, masked->length - start, taken))
            return;
        buffer_resize(masked, start);
    }
}

#define FOR_EACH_PLACEHOLDER(at, text)                                                             \
    for (const char *(at) = buffer_text(text); ((at) = placeholder_find(text, at));                \
         (at) += placeholder_length(at))

static void index_placeholders(struct hash_table *set, const struct buffer *text)
{
    FOR_EACH_PLACEHOLDER (at, text)
        hash_table_put(set, at, placeholder_length(at), set);
}

void masked_add_placeholders(struct buffer *list, const struct buffer *text,
                             const struct buffer *except)
{
    struct hash_table seen = { 0 };
    index_placeholders(&seen, list);
    index_placeholders(&seen, except);
    FOR_EACH_PLACEHOLDER (at, text)
        if (placeholder_is_whole(at) && !hash_table_put(&seen, at, placeholder_length(at), &seen))
            buffer_add_format(list, "%.*s\n", (int)placeholder_length(at), at);
    hash_table_release(&seen, NULL);
}

/* `masked` is empty. The caller frees *found. */
static size_t mask(const char *path, const struct masked_version *version, struct buffer *masked,
                   struct credential **found)
{
    const struct buffer *content = &version->content;
    AUTO_FREE struct redact_span *spans = NULL;
    size_t count = find_credentials(content, &spans), done = 0;
    struct hash_table leads = { 0 }, taken = { 0 };
    index_placeholders(&taken, &version->retired);
    *found = memory_resize(NULL, count, sizeof **found);
    for (size_t i = 0; i < count; i++) {
        buffer_add(masked, content->data + done, spans[i].start - done);
        size_t start = masked->length;
        add_placeholder(path, spans[i].length, &taken, &leads, masked);
        (*found)[i] =
            (struct credential){ spans[i], .placeholder = { start, masked->length - start } };
        done = spans[i].start + spans[i].length;
    }
    buffer_add(masked, buffer_text(content) + done, content->length - done);
    hash_table_release(&leads, free);
    hash_table_release(&taken, NULL);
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
        (*list)[i] =
            (struct masked_credential){ found[i].value, hosts[i],
                                        memory_copy(masked.data + found[i].placeholder.start,
                                                    found[i].placeholder.length) };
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
        hash_table_put(by_placeholder, source->masked.data + at->placeholder.start,
                       at->placeholder.length, at);
    }
}

static bool put_values_back(struct hash_table *unused, const struct buffer *edited,
                            struct buffer *restored)
{
    AUTO_BUFFER struct buffer put_back = { 0 };
    const char *rest = buffer_text(edited), *end = rest + edited->length, *next;
    while ((next = placeholder_find(edited, rest))) {
        const struct credential *credential =
            hash_table_remove(unused, next, placeholder_length(next));
        const struct value_source *source = credential ? credential->source : NULL;
        if (!source || !is_same_line(&source->masked, credential->placeholder.start, edited,
                                     (size_t)(next - edited->data)))
            return false;
        buffer_add(restored, rest, (size_t)(next - rest));
        struct redact_span value = { restored->length, credential->value.length };
        struct returned_value returned = { value, &source->hosts[credential - source->found] };
        buffer_add(&put_back, &returned, sizeof returned);
        buffer_add(restored, source->content->data + credential->value.start, value.length);
        rest = next + credential->placeholder.length;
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
        bool hidden =
            placeholder_occurs_in(&(struct buffer){ .data = (char *)line, .length = length });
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
