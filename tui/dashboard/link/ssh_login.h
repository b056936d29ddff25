/* ssh_login.h - connects to a machine with the terminal handed over, so that ssh can ask. */
#pragma once

#include "tui/dashboard/model/state.h"

bool login_is_wanted(const struct board *board);
void login_start(struct board *board);
