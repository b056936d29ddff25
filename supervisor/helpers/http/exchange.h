/* exchange.h - the HTTP of one connection, from buffers to buffers. One request is under way at a
 * time, so pipelined ones are decided in turn. Pure logic. */
#pragma once

#include "supervisor/helpers/http/rewrite.h"
#include "supervisor/helpers/http/websocket.h"

/* Nothing is read or produced for a buffer that holds this much, which bounds memory. */
enum { SIDE_FULL = 64 * 1024 };

struct http_side {
    struct buffer in;
    struct buffer out;
    bool ended;  /* no more will come in */
    bool ending; /* no more will be added to out */
};

enum exchange_state {
    EXCHANGE_IDLE,     /* reading a request's head */
    EXCHANGE_DECIDING, /* waiting for exchange_allow or exchange_refuse */
    EXCHANGE_ALLOWED,  /* waiting for exchange_send */
    EXCHANGE_RELAYING,
    EXCHANGE_TUNNEL,
    EXCHANGE_OVER, /* the client is to get what is in its buffer, and then the end */
};

struct exchange_calls {
    void (*ask)(const char *method, const char *path, void *data);

    /* Something is refused that no rule was asked about. Method and path may be empty. */
    void (*refused)(const char *method, const char *path, const char *reason, void *data);
};

/* The caller fills in the first five fields and zeroes the rest. */
struct exchange {
    struct http_origin origin;
    struct http_side *client;
    struct http_side *server;
    const struct exchange_calls *calls;
    void *data;

    enum exchange_state state;
    struct http_message request;
    struct http_message response;
    struct outgoing outgoing;
    size_t allowed; /* how many of outgoing's methods */
    bool answering; /* the client has had the head of a final response */
    struct mask mask;
    struct websocket frames;
};

void exchange_start(struct exchange *exchange);
void exchange_release(struct exchange *exchange);

/* Does what the buffers allow, and returns whether that was anything. */
bool exchange_advance(struct exchange *exchange);

void exchange_allow(struct exchange *exchange);
void exchange_send(struct exchange *exchange);

/* Ends the connection with a response of gatehouse's own. */
void exchange_refuse(struct exchange *exchange, enum http_status status, const char *reason);
