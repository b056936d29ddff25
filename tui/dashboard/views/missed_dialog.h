/* missed_dialog.h - turns a machine's missed requests into rules at once, after showing them. */
#pragma once

#include "tui/dashboard/model/state.h"

void missed_dialog_open(struct dashboard *dashboard);
