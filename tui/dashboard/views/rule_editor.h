/* rule_editor.h - the overlay for making a rule, which the help calls the rule sheet. It edits a
 * pattern, a lifetime and a reason, and previews their effect before saving. */
#pragma once

#include "policies/request.h"
#include "tui/dashboard/model/state.h"

extern const struct dashboard_view rule_editor_view;

void rule_editor_open(struct dashboard *dashboard, const struct selection *selection,
                      enum verdict verdict, bool masked);
void rule_editor_open_row(struct dashboard *dashboard, struct hub_link *link, int64_t row,
                          enum verdict verdict);
void rule_editor_close(struct dashboard *dashboard);
