/* request_detail.h - what a request is, who asked and why, and what would follow. */
#pragma once

#include "tui/dashboard/model/state.h"

enum detail_size { SIZE_TIGHT, SIZE_ROOMY, SIZE_FULL };

/* Each adds a part of what there is to say of a row. request is its first one, parsed.
 *   claims      What the agent reports, which a run could have made up.
 *   facts       What the supervisor saw, and what would follow.
 *   preview     SIZE_TIGHT leaves out the lines around a change.
 *   background  Which rule holds it, where it runs, and what `A` would save. */
void request_detail_claims(struct page *page, struct json_object *request, enum detail_size size);
void request_detail_facts(struct page *page, const struct queue_row *row,
                          struct json_object *request, enum detail_size size);
void request_detail_preview(struct page *page, const struct queue_row *row, enum detail_size size);
void request_detail_background(struct page *page, const struct queue_row *row,
                               struct json_object *request, enum detail_size size);

/* "denied in 9m if unanswered", or NULL if it waits for ever. The caller frees it. */
char *request_detail_deadline(const struct queue_row *row, struct json_object *request);

/* Opens a dialog with all of it. */
void request_detail_inspect(struct dashboard *dashboard, const struct queue_row *row);

/* Every chosen request that still waits, under its group. */
void request_detail_list(const struct request_list *requests, const struct selection *selection,
                         struct page *page);
