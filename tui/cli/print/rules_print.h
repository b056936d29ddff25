/* rules_print.h - shows people what `rules --json` gives scripts. */
#pragma once

#include "share/base/json.h"

void rules_print_list(struct json_object *rules);
void rules_print_explanation(struct json_object *explanation);
void rules_print_suggestions(struct json_object *suggestions);
void rules_print_replay(struct json_object *replay);
