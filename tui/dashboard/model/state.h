/* state.h - the state of an open dashboard, and the interface of its views and overlays. */
#pragma once

#include "tui/dashboard/model/dashboard_options.h"
#include "tui/dashboard/model/queue_cursor.h"
#include "tui/dashboard/model/run_timeline.h"
#include "tui/dashboard/widgets/keyboard.h"
#include "tui/dashboard/widgets/page.h"
#include "tui/dashboard/widgets/tty_state.h"

/* One table of these drives the keys, the footer and the help. A NULL `run` ends it. */
struct key_action {
    int keys[4];
    const char *name; /* of the keys */
    const char *hint; /* for the footer, or NULL */
    const char *help; /* or NULL */
    void (*run)(struct dashboard *dashboard);
    bool (*applies)(const struct dashboard *dashboard); /* whether to hint at it; NULL for always */
};

/* A view, a subview or an overlay. The one on top receives the keys. A subview takes the place of
 * its view until Esc, and an overlay is drawn over either. */
struct dashboard_view {
    const char *name;
    const struct key_action *actions;
    void (*draw)(struct dashboard *dashboard, struct area area);
    void (*move)(struct dashboard *dashboard, long rows);

    /* Each of these may be NULL. */
    void (*hint)(struct dashboard *dashboard, struct pen *pen); /* before the actions' own */
    int (*panes)(const struct dashboard *dashboard);            /* that Tab visits */
    void (*enter)(struct dashboard *dashboard);
    void (*rules_changed)(struct dashboard *dashboard); /* only for the current view */
    void (*release)(struct dashboard *dashboard);
};

/* A part of the last frame that the mouse can reach. The mouse only does what keys that move or
 * open do: it never answers or confirms. */
struct mouse_target {
    struct area area;
    int pane; /* that gets the focus, or -1 */

    /* A list. A click moves to the row under it, or opens that row if the cursor is there. */
    struct scroller scroller;
    size_t count;

    int click_key;     /* or a key for a click; may be 0 */
    int wheel_keys[2]; /* for up and down; 0 to move as j and k do */
};

enum { ACTIVITY_ROWS = 40, MAX_SUBVIEWS = 3, MAX_MOUSE_TARGETS = 12 };

struct activity_row {
    struct hub_link *link;
    struct json_object *row; /* an event, or NULL for a step */
    struct run_step_row step;
    int64_t run;
    char *run_name; /* of a step */
    int64_t time_ms;
};

/* Where the Queue view's preview is scrolled to. It starts anew for each row. */
struct preview_scroll {
    int64_t subject; /* the serial of the request or group */
    size_t top;
    int rows;
};

struct dashboard {
    const struct dashboard_options *options;
    struct tty_state tty;
    struct hub_link *links;
    size_t link_count;
    size_t machine; /* whose history and rules are shown */

    struct known_runs runs;
    struct request_list requests;
    struct queue_cursor queue;
    struct activity_row activity[ACTIVITY_ROWS]; /* oldest first */
    size_t activity_count;

    /* Each view and overlay keeps its own state, behind these pointers. */
    const struct dashboard_view *view;
    int pane;
    struct {
        const struct dashboard_view *view;
        int pane_below;
    } subviews[MAX_SUBVIEWS];
    size_t subview_count;
    struct run_timeline timeline; /* of one run at a time */
    size_t queue_top;
    struct preview_scroll preview;
    struct runs_state *runs_state;
    struct live_panes *live_panes;
    struct history_state *history_state;
    struct events_state *events_state;
    struct diff_state *diff_state;
    struct rules_state *rules_state;
    struct rule_choices *choices; /* of the open rule editor, or NULL */
    struct dialog *dialog;
    struct prompt *prompt;
    int64_t prompt_subject; /* a serial, for whoever opened the prompt */
    struct answer_progress *last_answer;
    /* Tokens let a reply handler tell whether its request is still the current one. */
    int64_t last_token;

    struct area screen;
    struct mouse_target targets[MAX_MOUSE_TARGETS];
    size_t target_count;
    int page_rows; /* of the list on top */
    char *flash;
    enum draw_style flash_style;
    int64_t flash_until_ms;

    /* Times are on the steady clock. */
    int64_t now_ms;
    int64_t opened_ms;
    int64_t wake_ms; /* for the next frame, if nothing else causes one */
    int64_t key_ms;  /* of the key before the one being handled, else of the last */
    int last_key;
    bool repeated;     /* the key being handled is the same as the one before */
    bool accepts_keys; /* the keys are known to be meant for the dashboard */
    struct keyboard keyboard;

    bool leaving;
    int ending_signal;
};

/* Shows a message above the footer for a few seconds. */
void state_flash(struct dashboard *dashboard, enum draw_style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Whether a reply is ok. If not, it flashes "cannot WHAT: why". */
bool state_check_reply(struct dashboard *dashboard, struct json_object *reply, const char *what);

/* Builds the queue's rows again, for a pane of that height, if anything has changed. */
void state_build_rows(struct dashboard *dashboard, size_t room);

/* Call these while drawing. */
void state_offer_to_mouse(struct dashboard *dashboard, struct mouse_target target);
void state_offer_list(struct dashboard *dashboard, struct area inside, int pane,
                      struct scroller scroller, size_t count);

void state_wake_at(struct dashboard *dashboard, int64_t steady_ms);
void state_show_view(struct dashboard *dashboard, const struct dashboard_view *view);

/* The subview that was opened last, or else the view. */
const struct dashboard_view *state_front(const struct dashboard *dashboard);
void state_open_subview(struct dashboard *dashboard, const struct dashboard_view *view);
void state_close_subview(struct dashboard *dashboard);

void state_release_activity(struct activity_row *row);

/* True for a moment after opening and before any key, while requests that were already waiting
 * arrive. */
bool state_is_opening(const struct dashboard *dashboard);

/* Whether the terminal has room for all of a view's panes at once. */
bool state_fits_all_panes(const struct dashboard *dashboard);

/* The machine whose history and rules are shown. */
struct hub_link *state_shown_machine(const struct dashboard *dashboard);

/* Asks again how many requests were missed. */
void state_count_missed(struct hub_link *link);

/* Closes the links too. Views and overlays release their own state first. */
void state_release(struct dashboard *dashboard);
