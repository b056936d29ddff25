#include "policies/match/case_fold.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <locale.h>
#include <pthread.h>
#include <wctype.h>

/* Unicode's full case folding turns these into ASCII, so ext4 finds .git/config under a name with
 * the ligature fi. */
static const struct {
    uint32_t character;
    const char *folded;
} to_ascii[] = {
    { 0xdf, "ss" },    { 0x17f, "s" },   { 0x1e9e, "ss" }, { 0x212a, "k" },
    { 0xfb00, "ff" },  { 0xfb01, "fi" }, { 0xfb02, "fl" }, { 0xfb03, "ffi" },
    { 0xfb04, "ffl" }, { 0xfb05, "st" }, { 0xfb06, "st" },
};

/* Unicode's default ignorable code points, which ext4 and f2fs skip. */
static const uint32_t ignorable[][2] = {
    { 0xad, 0xad },       { 0x34f, 0x34f },   { 0x61c, 0x61c },     { 0x115f, 0x1160 },
    { 0x17b4, 0x17b5 },   { 0x180b, 0x180f }, { 0x200b, 0x200f },   { 0x202a, 0x202e },
    { 0x2060, 0x206f },   { 0x3164, 0x3164 }, { 0xfe00, 0xfe0f },   { 0xfeff, 0xfeff },
    { 0xffa0, 0xffa0 },   { 0xfff0, 0xfff8 }, { 0x1bca0, 0x1bca3 }, { 0x1d173, 0x1d17a },
    { 0xe0000, 0xe0fff },
};

/* The user's locale will not do: it may be C, or Turkish. */
static locale_t unicode;

static void load_locale(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL) ?: newlocale(LC_CTYPE_MASK, "C", NULL);
}

static void add_utf8(struct buffer *out, uint32_t character)
{
    static const unsigned char leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_add_byte(out, (char)(leads[more] | character >> 6 * more));
    while (more--)
        buffer_add_byte(out, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

static void fold_beyond_ascii(uint32_t character, struct buffer *folded)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    for (size_t i = 0; i < COUNT_OF(ignorable); i++)
        if (character >= ignorable[i][0] && character <= ignorable[i][1])
            return;
    for (size_t i = 0; i < COUNT_OF(to_ascii); i++) {
        if (character == to_ascii[i].character) {
            buffer_add_text(folded, to_ascii[i].folded);
            return;
        }
    }
    pthread_once(&once, load_locale);
    add_utf8(folded, towlower_l(towupper_l(character, unicode), unicode));
}

void case_fold(struct glob text, struct buffer *folded)
{
    for (size_t at = 0; at < text.size;) {
        uint32_t character;
        size_t size = text_decode(text.bytes + at, text.size - at, &character);
        char byte = text.bytes[at];
        if (size > 1)
            fold_beyond_ascii(character, folded);
        else
            buffer_add_byte(folded, (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte));
        at += size ?: 1;
    }
}
