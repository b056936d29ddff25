#include "audit/undo/journal_record.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <ctype.h>
#include <time.h>

enum { NUMBERS = 14, STRINGS = 3, FIELDS = 1 + NUMBERS + STRINGS };

static const char digits[] = "0123456789abcdef";

int64_t record_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void add_number(struct buffer *out, uint64_t number)
{
    char text[17];
    size_t at = sizeof text;
    do
        text[--at] = digits[number & 15];
    while (number >>= 4);
    text[--at] = ' ';
    buffer_add(out, text + at, sizeof text - at);
}

static void add_string(struct buffer *out, const char *bytes, size_t size)
{
    char *start = buffer_room(out, size * 3 + 1), *to = start;
    *to++ = ' ';
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (byte > ' ' && byte < 0x7f && byte != '%' && byte != ';') {
            *to++ = (char)byte;
            continue;
        }
        *to++ = '%';
        *to++ = digits[byte >> 4];
        *to++ = digits[byte & 15];
    }
    buffer_resize(out, out->length + (size_t)(to - start));
}

/* The newline comes first, so that a line cut short by a kill cannot swallow the next writer's. */
void record_format(struct buffer *out, const struct journal_record *record)
{
    const struct file_stat *info = &record->info;
    const uint64_t numbers[NUMBERS] = {
        record->id,
        (uint64_t)record->time_ns,
        record->command,
        record->flags,
        record->value,
        info->mode,
        info->uid,
        info->gid,
        info->links,
        (uint64_t)info->size,
        (uint64_t)info->modified_ns,
        info->identity.device,
        info->identity.inode,
        (uint64_t)info->identity.born_ns,
    };
    buffer_add(out, (char[]){ '\n', (char)record->type }, 2);
    for (size_t i = 0; i < NUMBERS; i++)
        add_number(out, numbers[i]);
    add_string(out, record->path, record->path ? strlen(record->path) : 0);
    add_string(out, record->other, record->other ? strlen(record->other) : 0);
    add_string(out, record->xattrs, record->xattrs_size);
    if (record->step)
        add_number(out, record->step);
    buffer_add_byte(out, ';');
}

size_t record_format_end(char *line, size_t size, int64_t time_ns, unsigned flags)
{
    return (size_t)snprintf(line, size, "\n%c 0 %llx 0 %x 0 0 0 0 0 0 0 0 0 0   ;", RECORD_END,
                            (unsigned long long)time_ns, flags);
}

static size_t unescape(char *text)
{
    char *to = text;
    for (const char *at = text; *at; at++) {
        if (at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            *to++ = (char)strtol((char[]){ at[1], at[2], '\0' }, NULL, 16);
            at += 2;
        } else {
            *to++ = *at;
        }
    }
    *to = '\0';
    return (size_t)(to - text);
}

static bool is_clean(const char *path)
{
    return path && path[0] == '/' && !strstr(path, "//") && !strstr(path, "/./") &&
           !strstr(path, "/../") && !text_ends(path, "/.") && !text_ends(path, "/..") &&
           (!path[1] || !text_ends(path, "/"));
}

bool record_path_is_skipped(const char *path, const char *skipped)
{
    return path_within(path, skipped) ||
           (text_starts(path, skipped) && path[strlen(skipped)] == '.');
}

bool record_is_valid(const struct journal_record *record)
{
    switch (record->type) {
    case RECORD_RENAME:
    case RECORD_EXCHANGE:
    case RECORD_LINK:
        return is_clean(record->path) && is_clean(record->other) && record->info.mode;
    case RECORD_MODIFY:
    case RECORD_ATTRIBUTES:
        return (!record->path[0] || is_clean(record->path)) && record->info.mode;
    case RECORD_CREATE:
    case RECORD_DELETE:
    case RECORD_SEEN:
    case RECORD_END_STATE:
    case RECORD_OPEN:
    case RECORD_WORKSPACE:
    case RECORD_OUTSIDE:
        return is_clean(record->path) && record->info.mode;
    case RECORD_GIT:
        return is_clean(record->path);
    case RECORD_UNCHANGED:
    case RECORD_FULL:
    case RECORD_DONE:
    case RECORD_CANCEL:
    case RECORD_CHECKPOINT:
    case RECORD_END:
        return true;
    }
    return false;
}

static bool parse_number(const char *text, uint64_t *number)
{
    char *end;
    *number = strtoull(text, &end, 16);
    return !*end && end != text;
}

static bool parse_line(char *line, struct journal_record *record)
{
    char *fields[FIELDS];
    uint64_t n[NUMBERS];
    for (size_t i = 0; i < FIELDS; i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    for (size_t i = 0; i < NUMBERS; i++)
        if (!parse_number(fields[1 + i], &n[i]))
            return false;
    char **strings = fields + 1 + NUMBERS;
    unescape(strings[0]);
    unescape(strings[1]);
    *record = (struct journal_record){
        .type = (enum record_type)fields[0][0],
        .id = n[0],
        .time_ns = (int64_t)n[1],
        .command = n[2],
        .flags = (unsigned)n[3],
        .value = n[4],
        .info = { .mode = (uint32_t)n[5],
                  .uid = (uint32_t)n[6],
                  .gid = (uint32_t)n[7],
                  .links = (uint32_t)n[8],
                  .size = (int64_t)n[9],
                  .modified_ns = (int64_t)n[10],
                  .identity = { n[11], n[12], (int64_t)n[13] } },
        .path = strings[0],
        .other = strings[1],
        .xattrs = strings[2],
        .xattrs_size = unescape(strings[2]),
    };
    return (!line || parse_number(line, &record->step)) && strlen(fields[0]) == 1 &&
           record_is_valid(record);
}

int records_parse(struct journal_records *records, size_t *bad_line)
{
    size_t room = 0;
    *bad_line = 0;
    for (size_t at = 0, number = 1; at < records->text.length; number++) {
        char *line = records->text.data + at;
        char *end = memchr(line, '\n', records->text.length - at);
        size_t length = end ? (size_t)(end - line) : records->text.length - at;
        at += length + 1;
        /* After a power cut, zeros can stand where a line was to be. */
        length = strnlen(line, length);
        if (!length || line[length - 1] != ';')
            continue;
        line[length - 1] = '\0';
        if (records->count == room) {
            room = room * 2 + 64;
            records->items = memory_resize(records->items, room, sizeof *records->items);
        }
        if (!parse_line(line, &records->items[records->count])) {
            *bad_line = number;
            return -EBADMSG;
        }
        records->count++;
    }
    return 0;
}

bool records_in_span(const struct journal_records *records, size_t index, struct journal_span span)
{
    const struct journal_record *record = &records->items[index];
    if (!span.step)
        return index >= span.point;
    return record->flags & RECORD_BY_UNDO ? span.undos && index >= span.undos
                                          : record->step == span.step;
}

void records_release(struct journal_records *records)
{
    free(records->items);
    buffer_release(&records->text);
    *records = (struct journal_records){ 0 };
}
