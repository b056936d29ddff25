/* state.h - all that an open dashboard holds, and what its views and overlays have in common. */
#pragma once

#include "tui/dashboard/dashboard.h"
#include "tui/dashboard/model/queue_cursor.h"
#include "tui/dashboard/widgets/keyboard.h"
#include "tui/dashboard/widgets/page.h"
#include "tui/dashboard/widgets/tty_state.h"

/* One list feeds the keys, the footer and the help. A NULL run ends it. */
struct action {
    int keys[4];
    const char *name; /* of the keys */
    const char *hint; /* for the footer, or NULL */
    const char *help; /* or NULL */
    void (*run)(struct board *board);
    bool (*applies)(const struct board *board); /* whether to hint at it; NULL for always */
};

/* A view or an overlay: it has the keys while it is on top. */
struct view {
    const char *name;
    const struct action *actions;
    void (*draw)(struct board *board, struct area area);
    void (*move)(struct board *board, long rows);

    /* Each of these may be NULL. */
    void (*hint)(struct board *board, struct pen *pen); /* before the actions' own */
    int (*panes)(const struct board *board);            /* that Tab visits */
    void (*enter)(struct board *board);
    void (*release)(struct board *board);
};

extern const struct view queue_view, runs_view, history_view, rules_view;

enum { VIEW_COUNT = 4, ACTIVITY_ROWS = 40 };

extern const struct view *const board_views[VIEW_COUNT];

/* Where a list stands. */
struct scroller {
    size_t cursor;
    size_t top;
};

struct activity_row {
    struct host *host;
    struct json_object *row;
};

struct board {
    const struct dashboard_options *options;
    struct stage stage;
    struct host *hosts;
    size_t host_count;
    size_t machine; /* whose history and rules are shown */

    struct roster roster;
    struct inbox inbox;
    struct lineup lineup;
    struct activity_row activity[ACTIVITY_ROWS]; /* oldest first */
    size_t activity_count;

    /* The state of each view and overlay is its own file's. */
    const struct view *view;
    int pane;
    size_t queue_top;
    struct runs_state *runs;
    struct history_state *history;
    struct rules_state *rules;
    struct proposal *proposal; /* of the open rule sheet */
    struct dialog *dialog;
    struct prompt *prompt;
    int64_t prompt_subject; /* a serial, for whoever opened the prompt */
    struct outbox *outbox;
    int64_t last_token;

    struct area screen;
    int page_rows; /* of the list on top */
    char *flash;
    enum style flash_style;
    int64_t flash_until_ms;

    /* Steady times. */
    int64_t now_ms;
    int64_t opened_ms;
    int64_t wake_ms; /* for the next frame, if nothing else causes one */
    int64_t key_ms;  /* of the key before the one being handled, else of the last */
    int last_key;
    bool repeated; /* the key being handled is the same as the one before */
    bool engaged;  /* the keys are known to be meant for the dashboard */
    struct keyboard keyboard;

    bool leaving;
    int ending_signal;
};

/* Says something for a few seconds, above the footer. */
void board_flash(struct board *board, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Whether a reply is ok. If not, it flashes "cannot WHAT: why". */
bool board_check(struct board *board, struct json_object *reply, const char *what);

/* Builds the queue's rows again, for a pane of that height, if anything has changed. */
void board_line_up(struct board *board, size_t room);

void board_wake_at(struct board *board, int64_t steady_ms);
void board_show(struct board *board, const struct view *view);

/* In its first moment, before any key, while what waited already is still coming in. */
bool board_is_opening(const struct board *board);

/* Whether the terminal has room for all of a view's panes at once. */
bool board_is_whole(const struct board *board);

struct host *board_machine(const struct board *board);

/* The run that the person is most likely thinking of, on that host (NULL: any); or NULL. */
struct known_run *board_current_run(const struct board *board, const struct host *host);

void scroller_move(struct scroller *scroller, long rows, size_t count);

/* Brings the cursor within count, and into sight. */
void scroller_fit(struct scroller *scroller, size_t count, int rows);
