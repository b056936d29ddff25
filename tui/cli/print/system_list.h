/* system_list.h - prints systems for `system list`. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

int system_list_print(const struct string_list *folders, bool json, struct error *error);
