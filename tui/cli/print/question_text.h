/* question_text.h - what `pending` says of requests below its table. */
#pragma once

#include "share/base/json.h"

/* Prints the array's requests step by step. Those of which there is the same to say are named
 * together. */
void question_text_print(struct json_object *requests);
