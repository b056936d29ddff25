#include "share/base/words.h"

#include "share/base/memory.h"

#include <string.h>

void words_give(struct words *words, char *word)
{
    /* Room doubles at each power of two, so the count implies the capacity. */
    if ((words->count & (words->count - 1)) == 0)
        words->items = memory_resize(words->items, words->count * 2 + 2, sizeof *words->items);
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

void words_add(struct words *words, const char *word)
{
    words_give(words, string_copy(word));
}

void words_add_all(struct words *words, const struct words *more)
{
    for (size_t i = 0; i < more->count; i++)
        words_add(words, more->items[i]);
}

void words_add_block(struct words *words, const char *block, size_t size)
{
    for (size_t at = 0; at < size;) {
        size_t length = strnlen(block + at, size - at);
        words_give(words, memory_copy(block + at, length));
        at += length + 1;
    }
}

bool words_contain(const struct words *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(words->items[i], word) == 0)
            return true;
    return false;
}

void words_release(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct words){ 0 };
}

static bool needs_quotes(const char *word)
{
    for (const unsigned char *at = (const unsigned char *)word; *at; at++)
        if (*at <= ' ' || *at == 0x7f || strchr("\"'\\`$&|;<>()[]{}*?!#~^", *at))
            return true;
    return !*word;
}

void word_quote(struct buffer *out, const char *word)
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

char *words_quote(const struct words *words)
{
    struct buffer line = { 0 };
    for (size_t i = 0; i < words->count; i++) {
        if (i)
            buffer_add_byte(&line, ' ');
        word_quote(&line, words->items[i]);
    }
    return buffer_take(&line);
}
