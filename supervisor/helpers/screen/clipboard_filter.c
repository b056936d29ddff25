/* There are two steps. A clipboard sequence in its usual form is one token, which is passed or
 * dropped whole. But terminals also take forms that are not: with control bytes or zeroes in the
 * number, an 8-bit introducer, or pieces that a multiplexer joins. So what passes is matched once
 * more, as leniently as any terminal might, and a byte is inserted where it would become one. */
#include "supervisor/helpers/screen/clipboard_filter.h"

#include "share/base/text.h"

enum { BELL = 0x07, CANCEL = 0x18, ESCAPE = 0x1b, DELETE = 0x7f, C1_OSC = 0x9d };
enum { OSC_CLIPBOARD = 52, OSC_KITTY_CLIPBOARD = 5522, OSC_ITERM = 1337, OSC_OLD_ITERM = 50 };

#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="

static const char osc_52[] = "\033]52;";
static const unsigned char iterm_copy[] = "Copy";

static bool starts_with(const struct token *token, const char *start)
{
    return token->size >= strlen(start) && memcmp(token->bytes, start, strlen(start)) == 0;
}

/* OSC 52 ; SELECTIONS ; BASE64. A query has ? for its data. The spans end at the terminator. */
static bool only_sets(const struct token *token)
{
    if (token->type != TOKEN_STRING || !starts_with(token, osc_52))
        return false;
    const char *at = token->bytes + strlen(osc_52);
    at += strspn(at, "cpqs01234567");
    if (*at++ != ';')
        return false;
    at += strspn(at, BASE64 "\r\n");
    return *at == BELL || *at == ESCAPE;
}

static bool is_skipped(unsigned char byte)
{
    return byte < ' ' || byte >= DELETE;
}

static bool is_digit(unsigned char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_matching(const struct clipboard_filter *filter)
{
    return filter->seven_bit.match || filter->eight_bit.match;
}

/* Takes a byte that follows the OSC's introducer. */
static void match_content(struct osc_matcher *osc, unsigned char byte)
{
    if (is_skipped(byte))
        return;
    if (osc->match == MATCH_COMMAND) {
        if (byte != iterm_copy[osc->letters++])
            osc->match = MATCH_NOTHING;
    } else if (osc->match == MATCH_NUMBER && is_digit(byte)) {
        osc->number = (uint16_t)(osc->number * 10 + (byte - '0'));
    } else if (osc->match == MATCH_NUMBER && byte == ';' &&
               (osc->number == OSC_ITERM || osc->number == OSC_OLD_ITERM)) {
        osc->match = MATCH_COMMAND;
    } else if (osc->match == MATCH_ESCAPE || osc->number || (byte != ' ' && byte != '+')) {
        osc->match = MATCH_NOTHING;
    }
}

static bool would_complete(const struct osc_matcher *osc, unsigned char byte, bool ends_number)
{
    if (osc->match == MATCH_COMMAND)
        return byte == iterm_copy[osc->letters] && !iterm_copy[osc->letters + 1];
    return osc->match == MATCH_NUMBER && ends_number &&
           (osc->number == OSC_CLIPBOARD || osc->number == OSC_KITTY_CLIPBOARD);
}

/* Another digit makes an unknown OSC, which every terminal ignores. After 0x9d the bytes are most
 * likely plain text, so there it is CAN, which does not show. */
static void spoil_before(struct clipboard_filter *filter, unsigned char byte, struct buffer *out)
{
    while (would_complete(&filter->seven_bit, byte, !is_digit(byte))) {
        buffer_add_byte(out, '0');
        match_content(&filter->seven_bit, '0');
        match_content(&filter->eight_bit, '0');
    }
    if (would_complete(&filter->eight_bit, byte, byte == ';')) {
        buffer_add_byte(out, CANCEL);
        filter->eight_bit.match = MATCH_NOTHING;
    }
}

/* GNU screen hands a DCS's content to the outer terminal, up to any NUL. If that ends within an
 * OSC's start, later output could finish it, so another DCS with CAN follows. The ST before that
 * is for tmux, whose own DCS goes on after a doubled ESC. */
static void end_dcs(struct clipboard_filter *filter, struct buffer *out)
{
    if (filter->in_dcs && filter->interrupted)
        buffer_add_text(out, "\033\\\033P\030\033\\");
    filter->in_dcs = false;
}

static void pass_byte(struct clipboard_filter *filter, unsigned char byte, struct buffer *out)
{
    spoil_before(filter, byte, out);
    if (!byte && filter->in_dcs && is_matching(filter))
        buffer_add_byte(out, CANCEL);
    buffer_add_byte(out, (char)byte);

    bool after_escape = filter->seven_bit.match == MATCH_ESCAPE;
    if (byte == ESCAPE) {
        filter->interrupted = is_matching(filter);
        filter->seven_bit = (struct osc_matcher){ .match = MATCH_ESCAPE };
        filter->eight_bit.match = MATCH_NOTHING;
        return;
    }
    match_content(&filter->seven_bit, byte);
    match_content(&filter->eight_bit, byte);
    if (after_escape && byte == ']')
        filter->seven_bit.match = MATCH_NUMBER;
    /* An 8-bit xterm ignores the high bit after an ESC. */
    if (byte == C1_OSC || (after_escape && byte == (0x80 | ']')))
        filter->eight_bit = (struct osc_matcher){ .match = MATCH_NUMBER };
    filter->in_dcs |= after_escape && byte == 'P';
    if (after_escape && byte == '\\')
        end_dcs(filter, out);
}

static void pass(struct clipboard_filter *filter, const char *bytes, size_t size,
                 struct buffer *out)
{
    for (size_t at = 0; at < size;) {
        size_t plain = at;
        while (!is_matching(filter) && plain < size && bytes[plain] != ESCAPE &&
               (unsigned char)bytes[plain] != C1_OSC)
            plain++;
        buffer_add(out, bytes + at, plain - at);
        at = plain;
        if (at < size)
            pass_byte(filter, (unsigned char)bytes[at++], out);
    }
}

void clipboard_filter_take(struct clipboard_filter *filter, const struct token *token, bool may_set,
                           struct buffer *out)
{
    if (filter->dropping || starts_with(token, osc_52) || starts_with(token, "\033]5522;")) {
        bool allowed = may_set && !filter->dropping && only_sets(token);
        filter->dropping = token->open;
        if (!allowed)
            return;
        spoil_before(filter, ESCAPE, out);
        buffer_add(out, token->bytes, token->size);
        filter->seven_bit.match = filter->eight_bit.match = MATCH_NOTHING;
        return;
    }
    pass(filter, token->bytes, token->size, out);
}

void clipboard_filter_interrupt(struct clipboard_filter *filter, struct buffer *out)
{
    if (is_matching(filter))
        buffer_add_byte(out, CANCEL);
    filter->seven_bit.match = filter->eight_bit.match = MATCH_NOTHING;
}
