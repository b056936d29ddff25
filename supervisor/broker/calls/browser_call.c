#include "supervisor/broker/calls/browser_call.h"

#include "share/base/memory.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/outside/browser.h"
#include "supervisor/outside/web_address.h"

/* On the broker thread's stack, which stays until the loop has posted `done`. */
struct page_visit {
    const struct broker_deps *deps;
    const char *url;
    struct callback_ports ports;
    int result;
    sem_t done;
};

static void on_opened(int result, void *data)
{
    struct page_visit *visit = data;
    visit->result = result;
    sem_post(&visit->done);
}

/* Where another program has the callback's port, the login would hand its code to that program.
 * Where only the browser fails, the ports stay forwarded for a person who opens the page. */
static void forward_and_open(void *data)
{
    struct page_visit *visit = data;
    struct server_watch *servers = visit->deps->net->servers;
    for (size_t i = 0; i < visit->ports.count; i++) {
        if (server_watch_forward(servers, visit->ports.items[i]) == 0)
            continue;
        while (i--)
            server_watch_cancel(servers, visit->ports.items[i]);
        on_opened(-EADDRINUSE, visit);
        return;
    }
    browser_open(visit->deps->outside, visit->url, on_opened, visit);
}

static int visit_page(struct call *call, struct page_visit *visit)
{
    int result = call_block_begin(call);
    if (result < 0)
        return result;
    sem_init(&visit->done, 0, 0);
    loop_post(call->deps->loop, forward_and_open, visit);
    while (sem_wait(&visit->done) < 0)
        continue;
    call_block_end(call);
    return visit->result;
}

static char *describe_ports(const struct callback_ports *ports)
{
    struct buffer lines = { 0 };
    for (size_t i = 0; i < ports->count; i++)
        buffer_add_format(&lines, "!localhost:%u leads to the run while it listens there\n",
                          ports->items[i]);
    return lines.data;
}

int serve_open_url(struct call *call)
{
    AUTO_BUFFER struct buffer url = { 0 };
    int result = call_read_text(call, call->args[1], OUTSIDE_MAX_URL + 1, &url);
    if (result < 0 || !web_address_is_plain(buffer_text(&url)))
        return result < 0 ? result : -EPROTONOSUPPORT;
    struct page_visit visit = { call->deps, url.data, .ports = web_address_ports(url.data) };
    AUTO_STRINGS struct string_list argv = { 0 };
    string_list_add(&argv, OPENER_ON_PATH);
    string_list_add(&argv, url.data);
    AUTO_FREE char *line = shell_join(&argv);
    AUTO_FREE char *preview = describe_ports(&visit.ports);
    struct request request = { .kind = KIND_EXEC,
                               .op = OP_BROWSE,
                               .target = line,
                               .preview = preview,
                               .argv = argv,
                               .invoked = OPENER_ON_PATH,
                               .program = OPENER_ON_PATH,
                               .cwd = call->deps->run->workspace };
    /* The call is not served afresh after the answer: the copy that was shown is what opens. */
    AUTO_RULING struct ruling ruling = { 0 };
    do
        result = call_authorise(call, &request, &ruling);
    while (result == CALL_AGAIN);
    if (result < 0)
        return result;
    if (ruling.by != BY_PERSON)
        return call_refuse(call, &request, "only a person can allow that");
    result = visit_page(call, &visit);
    decide_record_allowed(call->deps->decider, call->process, &request, &ruling, result);
    return result;
}
