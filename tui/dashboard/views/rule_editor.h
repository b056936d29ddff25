/* rule_editor.h - the rule sheet: a pattern, a lifetime and a reason, and their effect before
 * saving. */
#pragma once

#include "policies/request.h"
#include "tui/dashboard/model/state.h"

extern const struct view sheet_view;

void sheet_open(struct board *board, const struct choice *choice, enum verdict verdict);
void sheet_open_row(struct board *board, struct host *host, int64_t row, enum verdict verdict);
void sheet_close(struct board *board);
