#include "share/base/string_list.h"

#include "share/base/memory.h"

#include <string.h>

void string_list_give(struct string_list *words, char *word)
{
    /* The capacity doubles at each power of two, so the count implies the capacity. */
    if ((words->count & (words->count - 1)) == 0)
        words->items = memory_resize(words->items, words->count * 2 + 2, sizeof *words->items);
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

void string_list_add(struct string_list *words, const char *word)
{
    string_list_give(words, string_copy(word));
}

void string_list_add_all(struct string_list *words, const struct string_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        string_list_add(words, more->items[i]);
}

void string_list_add_block(struct string_list *words, const char *block, size_t size)
{
    for (size_t at = 0; at < size;) {
        size_t length = strnlen(block + at, size - at);
        string_list_give(words, memory_copy(block + at, length));
        at += length + 1;
    }
}

bool string_list_contains(const struct string_list *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(words->items[i], word) == 0)
            return true;
    return false;
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void string_list_sort(struct string_list *words)
{
    if (words->count)
        qsort(words->items, words->count, sizeof *words->items, compare_words);
}

void string_list_release(struct string_list *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct string_list){ 0 };
}

static bool needs_quotes(const char *word)
{
    for (const unsigned char *at = (const unsigned char *)word; *at; at++)
        if (*at <= ' ' || *at == 0x7f || strchr("\"'\\`$&|;<>()[]{}*?!#~^", *at))
            return true;
    return !*word;
}

void shell_quote(struct buffer *out, const char *word)
{
    if (!needs_quotes(word)) {
        buffer_add_text(out, word);
        return;
    }
    buffer_add_byte(out, '\'');
    for (;;) {
        size_t plain = strcspn(word, "'");
        buffer_add(out, word, plain);
        if (!word[plain])
            break;
        buffer_add_text(out, "'\\''");
        word += plain + 1;
    }
    buffer_add_byte(out, '\'');
}

char *shell_join(const struct string_list *words)
{
    struct buffer line = { 0 };
    for (size_t i = 0; i < words->count; i++) {
        if (i)
            buffer_add_byte(&line, ' ');
        shell_quote(&line, words->items[i]);
    }
    return buffer_take(&line);
}
