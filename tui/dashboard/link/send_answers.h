/* send_answers.h - sends answers, reports how they went, and remembers the last rules saved. */
#pragma once

#include "policies/request.h"
#include "tui/dashboard/model/state.h"

/* Some requests of one run that one message answers. */
struct batch {
    int64_t run; /* its serial */
    char *pattern;
    struct string_list lines; /* that it would save, once that is known */
    struct choice choice;
};

struct batches {
    struct batch *items;
    size_t count;
};

/* Puts a request into the batch for its run and that pattern, which may be NULL. */
void batches_add(struct batches *batches, const struct entry *entry, const char *pattern);
void batches_release(struct batches *batches);

/* A message with the batch's pattern and the ids that still wait; NULL if none does. */
struct json_object *batch_message(struct board *board, const struct batch *batch, const char *op,
                                  enum verdict verdict);

struct answering {
    enum verdict verdict;
    const char *lifetime; /* NULL for once */
    const char *reason;
};

void outbox_send(struct board *board, const struct batches *batches, struct answering answering);
void outbox_send_once(struct board *board, const struct choice *choice, enum verdict verdict);

/* Has the hub itself save a rule. Takes over the message. */
void outbox_save(struct board *board, struct host *host, struct json_object *message);

void outbox_remove_rule(struct host *host, int64_t id);
bool outbox_can_withdraw(const struct board *board);
void outbox_withdraw(struct board *board);
void outbox_release(struct board *board);
