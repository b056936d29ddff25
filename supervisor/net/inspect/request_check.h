/* request_check.h - the supervisor's view of one inspected connection. It decides each request that
 * the HTTP helper reports, and asks the person where it must. Loop thread only. */
#pragma once

#include "supervisor/decide/queue.h"
#include "supervisor/helpers/http/http_helper.h"

struct request_check;

struct request_check_deps {
    struct decider *decider;
    struct queue *queue;

    /* Another connection to a host that the process has reached before. It is decided again,
     * without a question. Returns at once a non-blocking socket, which is closed if the dial fails;
     * or -errno. With only_local, it fails unless it is local as inspector_take means that. */
    int (*redial)(struct process *process, const char *host, uint16_t port, bool only_local,
                  void *data);
    void *data;
};

/* The host comes from the supervisor's own state, never from the helper. */
struct request_check *request_check_new(const struct request_check_deps *deps,
                                        struct helper *helper, uint64_t id, struct process *process,
                                        const struct http_client *client);
void request_check_free(struct request_check *check);

const struct http_client *request_check_client(const struct request_check *check);

/* False if no honest helper could have sent the message. */
bool request_check_receive(struct request_check *check, const struct message *message);

/* Records that gatehouse refuses the connection, and tells its process. */
void request_check_refuse_connection(struct request_check *check, const char *reason);
