/* label.h - turns fields of a hub's untrusted messages into bounded text and numbers for display.
 * The caller frees every char * result. The text is not escaped yet: draw.h does that. */
#pragma once

#include "share/base/json.h"
#include "share/base/units.h"
#include "tui/dashboard/widgets/draw.h"

/* A text field, or "", with its middle left out if it is long. */
char *label_field(struct json_object *object, const char *key);

/* Takes over the text, and leaves out its middle if it is long. */
char *label_shorten(char *text);

/* The `argv` of an object as a command line, with an agent's shell wrapper folded. */
char *label_command(struct json_object *object);

/* The `argv` as a command line, with nothing folded. */
char *label_words(struct json_object *object);

/* A request's `target`, with ~ for home, or its folded command. */
char *label_target(struct json_object *request, const char *home);

/* READ, WRITE, DELETE, NET and so on. */
struct badge {
    const char *word;
    enum draw_style style;
    enum cut cut; /* where to cut its target; a path or a host keeps both ends */
};

enum { BADGE_WIDTH = 6 };

struct badge label_badge(struct json_object *request);

/* In whole seconds, so that the screen changes once a second at most. */
struct label label_span(int64_t ms);

/* The time of day, and before today the date too. */
struct label label_clock(int64_t wall_ms);

/* "" or "s". */
const char *label_plural(int64_t count);

/* A number field, from 0 to a bound that keeps sums from overflowing. */
int64_t label_count(struct json_object *object, const char *key);

/* An array field's length, or 0. */
size_t label_length(struct json_object *object, const char *key);
struct json_object *label_item(struct json_object *object, const char *key, size_t index);
