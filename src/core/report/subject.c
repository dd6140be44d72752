#include "core/report/subject.h"

struct short_text process_name(const struct identity *identity)
{
    if (identity->rank == UNKNOWN && !identity->pid)
        return format_short("a snapshot");
    if (identity->rank == UNKNOWN)
        return format_short("pid %" PRIu64, identity->pid);
    if (identity->world_size == UNKNOWN)
        return format_short("rank %" PRIu64, identity->rank);
    return format_short("rank %" PRIu64 " of %" PRIu64, identity->rank, identity->world_size);
}

void append_date(struct buffer *out, const char *before, const struct identity *identity,
                 uint64_t time, const char *after)
{
    if (identity->start_unix_ns)
        buffer_printf(out, "%s%s%s", before,
                      format_date(identity->start_unix_ns + time * 1000).text, after);
}

struct short_text device_name(uint16_t device)
{
    if (is_gpu(device))
        return format_short("GPU %d", device);
    return format_short("%s memory", device == DEVICE_MANAGED ? "managed" : "pinned host");
}

void text_device(struct text *out, const struct catalog *catalog, uint16_t device)
{
    const struct device_facts *facts = &catalog->devices[device];
    text_add(out, "%s", device_name(device).text);
    if (facts->name)
        text_add(out, " (%s, {%s})", facts->name, SIZE(facts->capacity));
}

void append_shell_word(struct buffer *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:,@%=";
    const char *quote = *word && !word[strspn(word, plain)] ? "" : "'";
    buffer_printf(out, "%s", quote);
    while (*word) {
        size_t length = strcspn(word, "'");
        buffer_printable(out, word, length);
        word += length;
        if (*word) {
            buffer_printf(out, "'\\''");
            word++;
        }
    }
    buffer_printf(out, "%s", quote);
}

bool failure_is_out_of_memory(const struct failure *failure)
{
    return is_gpu(failure->profile.device) &&
           (failure_is_pytorchs(failure) || failure->attempt != ATTEMPT_ALLOCATION);
}

const char *failure_headline(const struct failure *failure)
{
    uint16_t device = failure->profile.device;
    if (!is_gpu(device))
        return device == DEVICE_MANAGED ? "managed allocation failed"
                                        : "pinned host allocation failed";
    return failure_is_out_of_memory(failure) ? "GPU out of memory" : "GPU allocation failed";
}

struct short_text failure_wanted(const struct failure *failure)
{
    static const struct short_text attempts[ATTEMPTS] = {
        [ATTEMPT_CONTEXT] = {"a CUDA context"},
        [ATTEMPT_MODULE] = {"room to load kernels"},
        [ATTEMPT_GRAPH] = {"a CUDA graph's memory"},
        [ATTEMPT_RESOURCE] = {"a resource of the driver"},
        [ATTEMPT_LAUNCH] = {"room to launch a kernel"},
        [ATTEMPT_CALL] = {"room for a CUDA call"},
    };
    return failure->attempt == ATTEMPT_ALLOCATION ? format_size(failure_request(failure))
                                                  : attempts[failure->attempt];
}
