/* rules_view.h - the Rules view: suggestions, saved rules, and the lines of profiles and files. */
#pragma once

#include "tui/dashboard/model/state.h"

extern const struct dashboard_view rules_view;
