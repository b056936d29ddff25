/* clipboard_filter.h - keeps a run's output from reading a terminal's clipboard, and from setting
 * it unless the caller allows that. It knows OSC 52, kitty's OSC 5522 and iTerm2's Copy commands.
 * All other output passes unchanged. A zeroed struct is ready; each terminal needs its own. */
#pragma once

#include "share/vt/escape_tokens.h"
#include <stdint.h>

enum osc_match {
    MATCH_NOTHING,
    MATCH_ESCAPE,  /* an ESC, which may start an OSC */
    MATCH_NUMBER,  /* the OSC's number, so far */
    MATCH_COMMAND, /* the start of "Copy", after one of iTerm2's numbers */
};

/* What a lenient terminal may make of the bytes that have passed. */
struct osc_matcher {
    enum osc_match match;
    uint16_t number; /* it wraps, as a terminal's may */
    uint8_t letters;
};

struct clipboard_filter {
    bool dropping;                /* the rest of a sequence that came in pieces */
    struct osc_matcher seven_bit; /* for an OSC that starts with ESC ] */
    struct osc_matcher eight_bit; /* with 0x9d, which to other terminals is part of a character */
    bool in_dcs;
    bool interrupted; /* the last ESC cut a possible OSC short */
};

/* Appends what may reach the terminal. */
void clipboard_filter_take(struct clipboard_filter *filter, const struct token *token, bool may_set,
                           struct buffer *out);

/* Call it before the terminal gets other bytes than the filter's. */
void clipboard_filter_interrupt(struct clipboard_filter *filter, struct buffer *out);
