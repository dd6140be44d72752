#include "recorder/shared/record.h"

#include "recorder/shared/queue.h"
#include "recorder/shared/state.h"

static uint32_t own_thread_id(void)
{
    if (!this_thread.id)
        this_thread.id = (uint32_t)syscall(SYS_gettid);
    return this_thread.id;
}

HOT FLATTEN uint64_t record_in_place(struct event *event)
{
    ASSERT(event->device < MAX_DEVICES && !event->payload_size);
    event->thread = own_thread_id();
    return queue_push(event, NULL);
}

uint64_t record_with(struct event event, const struct buffer *payload)
{
    if (event.device >= MAX_DEVICES || (payload && payload->count > MAX_PAYLOAD))
        return 0;
    event.thread = own_thread_id();
    event.payload_size = payload ? payload->count : 0;
    uint64_t position = queue_push(&event, payload ? payload->items : NULL);
    /* Memory from the driver comes seldom and in large amounts, so it is written out soon. */
    bool is_segment =
        event.kind == EVENT_ALLOC || event.kind == EVENT_HANDLE_CREATE || event.kind == EVENT_MAP;
    if (is_segment && !queue.has_new_segment && !atomic_exchange(&queue.has_new_segment, true))
        wake(&queue.for_writer);
    return position;
}

uint64_t record(struct event event)
{
    return record_with(event, NULL);
}

void record_note(const char *key, const char *value)
{
    AUTO_FREE struct buffer payload = {0};
    buffer_text(&payload, key);
    buffer_text(&payload, value);
    record_with((struct event){.kind = EVENT_NOTE}, &payload);
}

void record_trouble(enum trouble trouble)
{
    record((struct event){.kind = EVENT_TROUBLE, .troubles = (uint64_t)1 << trouble});
}
