/* session.h - one connection within the helper: finds out what it speaks, opens its TLS, and moves
 * bytes between its sockets and its exchange. */
#pragma once

#include "share/base/hash_table.h"
#include "supervisor/helpers/http/host_credentials.h"
#include "supervisor/helpers/http/http_helper.h"
#include "supervisor/helpers/http/secrets.h"
#include "supervisor/helpers/http/tls.h"

struct http_process {
    struct secrets secrets;
    struct host_credentials credentials;
    struct buffer *files; /* their files' contents, until those are parsed */
    struct tls tls;
    struct channel *supervisor;
    uv_poll_t poll;
    uv_timer_t timer;
    int poller; /* an epoll descriptor; each event carries its connection's number */
    struct hash_table sessions;
    size_t timed; /* sessions that have a deadline */
};

struct session;

/* A session enters and leaves helper->sessions by itself, and may be gone after any of these. */
void session_open(struct http_process *helper, uint64_t id, const struct http_client *client,
                  int fd);

void session_receive(struct session *session, struct message *message);
void session_wake(struct session *session, bool client_stopped);
void session_check_deadline(struct session *session, int64_t now_ms);

/* Set in an event's number where it is about the client's socket. */
#define SESSION_CLIENT_EVENT (UINT64_C(1) << 63)
