/* question_text.h - what `pending` says of requests below its table. */
#pragma once

#include "share/base/json.h"

/* Prints the requests grouped by step. Requests with identical details share one entry. */
void question_text_print(struct json_object *requests);
