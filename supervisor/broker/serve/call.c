#include "supervisor/broker/serve/call.h"

#include "supervisor/broker/serve/broker_state.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

enum { FIRST_READ = 256 };

size_t call_page_rest(uint64_t address)
{
    return SMALLEST_PAGE - address % SMALLEST_PAGE;
}

bool call_is_valid(const struct call *call)
{
    /* Stopping the supervisor can interrupt this. */
    return TEMP_FAILURE_RETRY(
               ioctl(call->source->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id)) == 0;
}

void call_reply(const struct call *call, int result)
{
    struct seccomp_notif_resp response = { .id = call->id };
    if (result == CALL_CONTINUE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        response.error = result;
    else
        response.val = result;
    if (result == CALL_RESTART)
        tracer_allow_interruption(call->deps->tracer, call->tid, call->ended_by);
    if (result != CALL_GONE)
        TEMP_FAILURE_RETRY(ioctl(call->source->listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

static int transfer_result(ssize_t done, size_t size)
{
    if (done == (ssize_t)size)
        return 0;
    if (done >= 0 || errno == EFAULT)
        return -EFAULT;
    return errno == ESRCH ? CALL_GONE : -EACCES;
}

static int peek(const struct call *call, uint64_t address, void *bytes, size_t size)
{
    struct iovec local = { bytes, size };
    struct iovec remote = { (void *)address, size };
    return transfer_result(process_vm_readv(call->tid, &local, 1, &remote, 1, 0), size);
}

int call_read(struct call *call, uint64_t address, void *bytes, size_t size)
{
    int result = peek(call, address, bytes, size);
    return result == 0 && !call_is_valid(call) ? CALL_GONE : result;
}

int call_write(struct call *call, uint64_t address, const void *bytes, size_t size)
{
    struct iovec local = { (void *)bytes, size };
    struct iovec remote = { (void *)address, size };
    if (!call_is_valid(call))
        return CALL_GONE;
    return transfer_result(process_vm_writev(call->tid, &local, 1, &remote, 1, 0), size);
}

int call_read_text(struct call *call, uint64_t address, size_t most, struct buffer *text)
{
    for (size_t done = 0; done < most;) {
        size_t size = call_page_rest(address + done);
        if (!done && size > FIRST_READ)
            size = FIRST_READ;
        if (size > most - done)
            size = most - done;
        char *room = buffer_room(text, size);
        int result = peek(call, address + done, room, size);
        size_t length = result < 0 ? 0 : strnlen(room, size);
        buffer_resize(text, text->length + length);
        if (result < 0 || length < size)
            return result;
        done += size;
    }
    return -ENAMETOOLONG;
}

int call_read_text_by_page(struct call *call, struct caller_page *page, uint64_t address,
                           size_t most, struct buffer *text)
{
    for (size_t done = 0; done < most;) {
        size_t offset = (address + done) % SMALLEST_PAGE;
        uint64_t start = address + done - offset;
        if (!page->is_read || page->address != start) {
            int result = peek(call, start, page->bytes, SMALLEST_PAGE);
            page->address = start;
            page->is_read = result == 0;
            if (result < 0)
                return result;
        }
        size_t size = MIN(SMALLEST_PAGE - offset, most - done);
        size_t length = strnlen(page->bytes + offset, size);
        buffer_add(text, page->bytes + offset, length);
        if (length < size)
            return 0;
        done += size;
    }
    return -ENAMETOOLONG;
}

void call_lock_repositories(struct call *call)
{
    if (!call->locks_repositories)
        pthread_mutex_lock(&call->broker->repositories);
    call->locks_repositories = true;
}

void call_unlock_repositories(struct call *call)
{
    if (call->locks_repositories)
        pthread_mutex_unlock(&call->broker->repositories);
    call->locks_repositories = false;
}
