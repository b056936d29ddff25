/* view_rules.h - the Rules view: suggestions, saved rules, and the lines of profiles and files. */
#pragma once

#include "tui/dashboard/model/state.h"

/* The rules have changed. */
void rules_view_refresh(struct board *board);

/* A message about the project whose rules are shown. */
struct json_object *rules_view_message(const struct board *board, const char *op);

/* Shows what a line would do, and saves it for that project on a yes. */
void rules_view_offer(struct board *board, const char *line, const char *evidence);

/* Shows how a request, such as "read ~/.netrc", would be decided. */
void rules_view_try(struct board *board, const char *request);
