#include "tools/input/unpack.h"

#include "tools/input/file_names.h"
#include "trace/header.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <locale.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define FREE_EXPANSION (64 * MIB)
/* A bzip2 gives nothing until it has taken a whole block, of about 1 MiB at most. */
#define FREE_INPUT (4 * MIB)
#define MOST_OFFSET ((uint64_t)1 << 62)
enum { MOST_COMPRESSIONS = 2 };

#define CUT_SHORT " is cut short, as by a download that did not finish"
#define DAMAGED_IN_ZIP "the file is damaged inside the zip"
#define TOO_LARGE "the file unpacks to more than the limit of 16 GiB"
#define HOLLOW "the file is past the limit on compressed data that unpacks to nothing"

/* The file itself, or what is left of the layer before it when one compression is undone. One
 * archive could undo them all and read the tar too, but would pass over any amount of padding or
 * of empty frames without a chance to stop it. */
struct layer {
    struct unpacker_state *state;
    struct archive *archive; /* NULL for the file */
    uint64_t taken;          /* from the layer before */
    const void *peeked;      /* its first block, until that is read again */
    size_t peeked_size;
};

struct unpacker_state {
    struct archive *archive;
    struct layer layers[1 + MOST_COMPRESSIONS];
    struct layer *innermost; /* which `archive` reads */
    struct archive *failed;  /* of the first layer that did */
    bool is_hollow;
    int fd, error;
    bool is_pipe;
    uint64_t offset, size;
    uint64_t entry_start; /* in the file as it is packed */
    /* libarchive takes in a zip's list, a sparse file's map or a tar's padding whole, however
     * large. */
    struct {
        bool is_open, is_too_large;
        uint64_t start, bytes_read;
    } header;
    uint8_t piece[16 * KIB];
};

static uint64_t position_of(const struct unpacker_state *state)
{
    return (uint64_t)archive_filter_bytes(state->archive, 0);
}

static uint64_t packed_position_of(const struct unpacker_state *state)
{
    struct archive *outermost = state->layers[1].archive;
    return (uint64_t)archive_filter_bytes(outermost ? outermost : state->archive, -1);
}

static ssize_t read_pipe(struct unpacker_state *state)
{
    ssize_t size;
    while ((size = read(state->fd, state->piece, sizeof state->piece)) < 0 &&
           (errno == EAGAIN || errno == EINTR))
        poll(&(struct pollfd){state->fd, POLLIN, 0}, 1, -1);
    return size;
}

static la_ssize_t read_file(struct unpacker_state *state, const void **bytes)
{
    ssize_t size = state->is_pipe
                       ? read_pipe(state)
                       : pread(state->fd, state->piece, sizeof state->piece, (off_t)state->offset);
    state->error = size < 0 ? errno : state->error;
    state->offset += size < 0 ? 0 : (uint64_t)size;
    *bytes = state->piece;
    return size < 0 ? ARCHIVE_FATAL : size;
}

static la_ssize_t read_layer(struct layer *layer, const void **bytes)
{
    struct unpacker_state *state = layer->state;
    size_t size = layer->peeked_size;
    la_int64_t offset;
    *bytes = layer->peeked;
    layer->peeked_size = 0;
    if (size)
        return (la_ssize_t)size;
    if (!layer->archive)
        return read_file(state, bytes);
    if (archive_read_data_block(layer->archive, bytes, &size, &offset) < ARCHIVE_WARN &&
        !state->failed)
        state->failed = layer->archive;
    /* Between two members, a gzip takes a failure of its input for the end. */
    return !size && (state->failed || state->is_hollow) ? ARCHIVE_FATAL : (la_ssize_t)size;
}

static la_ssize_t feed_layer(struct archive *archive, void *context, const void **bytes)
{
    struct layer *layer = context;
    if (layer->taken > FREE_INPUT + 2 * (uint64_t)archive_filter_bytes(archive, 0)) {
        layer->state->is_hollow = true;
        return ARCHIVE_FATAL;
    }
    la_ssize_t size = read_layer(layer - 1, bytes);
    layer->taken += size < 0 ? 0 : (uint64_t)size;
    return size;
}

static la_ssize_t read_piece(struct archive *archive UNUSED, void *context, const void **bytes)
{
    struct unpacker_state *state = context;
    state->header.is_too_large =
        state->header.is_open && state->header.bytes_read > UNPACK_MOST_LIST;
    if (state->header.is_too_large)
        return ARCHIVE_FATAL;
    la_ssize_t size = read_layer(state->innermost, bytes);
    state->header.bytes_read += size < 0 ? 0 : (uint64_t)size;
    return size;
}

/* It stops at the end, so that libarchive finds out if the file is cut short. */
static la_int64_t skip(struct archive *archive UNUSED, void *context, la_int64_t wanted)
{
    struct unpacker_state *state = context;
    uint64_t size = min_u64((uint64_t)wanted, minus_or_zero(state->size, state->offset));
    state->offset += size;
    return (la_int64_t)size;
}

static la_int64_t seek(struct archive *archive UNUSED, void *context, la_int64_t offset, int whence)
{
    struct unpacker_state *state = context;
    uint64_t base = whence == SEEK_END ? state->size : whence == SEEK_CUR ? state->offset : 0;
    if (base + (uint64_t)offset > MOST_OFFSET)
        return ARCHIVE_FATAL;
    state->offset = base + (uint64_t)offset;
    return (la_int64_t)state->offset;
}

/* libarchive tells a cut from other damage only in its message, and has none for a gzip's end. */
static const char *explain(const struct unpacker *unpacker, const char *in_zip)
{
    const struct unpacker_state *state = unpacker->state;
    const char *said = archive_error_string(state->failed ? state->failed : state->archive);
    said = said ? said : "";
    if (state->error)
        return strerror(state->error);
    if (state->is_hollow)
        return HOLLOW;
    if (state->header.is_too_large)
        return TOO_MANY_FILES;
    if (unpacker->container == CONTAINER_ZIP)
        return !unpacker->has_entry && archive_read_has_encrypted_entries(state->archive) > 0
                   ? "the zip is encrypted; unzip it first"
                   : in_zip;
    if (!*said || strcasestr(said, "truncated") || strstr(said, "No progress"))
        return "the file" CUT_SHORT;
    if (strcasestr(said, "memory"))
        return "the file's compression needs too much memory; unpack it first";
    return "the file is damaged";
}

static struct archive *new_archive(void)
{
    struct archive *archive = archive_read_new();
    if (!archive)
        memory_exhausted();
    return archive;
}

/* For a compression that it was built without, libarchive would run a program from PATH. It warns
 * of that only after it has registered the filter, so each is tried on another archive first. */
static bool is_built_in(int (*support)(struct archive *))
{
    struct archive *trial = new_archive();
    int status = support(trial);
    archive_read_free(trial);
    return status == ARCHIVE_OK;
}

/* A question mark in `magic` stands for any byte. */
static bool has_magic(const uint8_t *bytes, size_t size, const char *magic)
{
    size_t same = 0;
    while (magic[same] && same < size &&
           (magic[same] == '?' || bytes[same] == (uint8_t)magic[same]))
        same++;
    return !magic[same];
}

static int filter_for(const uint8_t *bytes, size_t size)
{
    static const struct {
        const char *magic;
        int filter, (*support)(struct archive *);
    } formats[] = {
        {"\x1f\x8b\x08", ARCHIVE_FILTER_GZIP, archive_read_support_filter_gzip},
        {"\x28\xb5\x2f\xfd", ARCHIVE_FILTER_ZSTD, archive_read_support_filter_zstd},
        {"?*M\x18", ARCHIVE_FILTER_ZSTD, archive_read_support_filter_zstd}, /* as pzstd starts */
        {"\3757zXZ", ARCHIVE_FILTER_XZ, archive_read_support_filter_xz},
        {"BZh?1AY&SY", ARCHIVE_FILTER_BZIP2, archive_read_support_filter_bzip2},
        {"BZh?\x17rE8P\x90", ARCHIVE_FILTER_BZIP2, archive_read_support_filter_bzip2}, /* empty */
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (has_magic(bytes, size, formats[i].magic) && is_built_in(formats[i].support))
            return formats[i].filter;
    return ARCHIVE_FILTER_NONE;
}

static struct archive *prepare(struct unpacker *unpacker, int fd)
{
    struct stat status = {0};
    struct unpacker_state *state = memory_zeroed(sizeof *state);
    fstat(fd, &status);
    state->archive = new_archive();
    state->innermost = state->layers;
    state->innermost->state = state;
    state->fd = fd;
    state->size = (uint64_t)status.st_size;
    *unpacker = (struct unpacker){.size = state->size, .state = state};
    archive_read_set_callback_data(state->archive, state);
    archive_read_set_read_callback(state->archive, read_piece);
    return state->archive;
}

/* In the C locale libarchive drops a zip's names that are not ASCII. */
static locale_t unicode_locale(void)
{
    static const char *const names[] = {"C.UTF-8", "en_US.UTF-8"};
    static locale_t locale;
    static size_t tried;
    for (; !locale && tried < COUNT_OF(names); tried++)
        locale = newlocale(LC_CTYPE_MASK, names[tried], NULL);
    return locale;
}

static const char *refusal_of(const struct unpacker *unpacker, struct archive_entry *header)
{
    const char *format = archive_format_name(unpacker->state->archive);
    uint64_t size = (uint64_t)archive_entry_size(header);
    bool is_zip = unpacker->container == CONTAINER_ZIP;
    if (archive_entry_is_encrypted(header))
        return "the file is encrypted; unzip it first";
    /* The other methods take as much memory as the file asks for. */
    if (is_zip && !ends_with(format, "(uncompressed)") && !ends_with(format, "(deflation)"))
        return "the file is neither stored nor deflated; unzip it first";
    if (size > TRACE_MAX_SIZE)
        return TOO_LARGE;
    return is_zip && size / DEFLATE_MOST_EXPANSION > unpacker->size ? DAMAGED_IN_ZIP : NULL;
}

static void describe(struct unpacker *unpacker, struct archive_entry *header, size_t index)
{
    bool is_stream = unpacker->container == CONTAINER_STREAM;
    unpacker->state->entry_start = is_stream ? 0 : packed_position_of(unpacker->state);
    unpacker->has_entry = true;
    unpacker->entry = (struct entry){
        .index = index,
        .gap = minus_or_zero(position_of(unpacker->state), unpacker->state->header.start),
        .name = name_without_start(archive_entry_pathname(header)),
        .original = name_without_start(archive_entry_hardlink(header)),
        .is_file = archive_entry_filetype(header) == AE_IFREG,
        .is_symlink = archive_entry_filetype(header) == AE_IFLNK,
        .size = is_stream ? UNKNOWN : min_u64((uint64_t)archive_entry_size(header), MOST_OFFSET),
        .refusal = refusal_of(unpacker, header),
    };
}

static enum container container_of(const struct unpacker *unpacker)
{
    int format = archive_format(unpacker->state->archive) & ARCHIVE_FORMAT_BASE_MASK;
    if (format == ARCHIVE_FORMAT_ZIP)
        return CONTAINER_ZIP;
    if (format == ARCHIVE_FORMAT_TAR)
        return CONTAINER_TAR;
    return unpacker->is_compressed || unpacker->state->is_pipe ? CONTAINER_STREAM : CONTAINER_NONE;
}

static void read_header(struct unpacker *unpacker, size_t index)
{
    struct unpacker_state *state = unpacker->state;
    struct archive_entry *header = NULL;
    locale_t old = uselocale(unicode_locale());
    state->header = (__typeof__(state->header)){.is_open = true, .start = position_of(state)};
    int status = archive_read_next_header(state->archive, &header);
    state->header.is_open = unpacker->has_entry = false;
    if (!index)
        unpacker->container = container_of(unpacker);
    if (status == ARCHIVE_OK || status == ARCHIVE_WARN)
        describe(unpacker, header, index);
    else if (status != ARCHIVE_EOF)
        unpacker->problem =
            explain(unpacker, index ? "the zip is damaged; the files from there on are not read"
                                    : "the zip's list of files is damaged");
    else if (!index && state->is_pipe)
        unpacker->problem = "nothing came through it";
    uselocale(old);
}

static void start(struct unpacker *unpacker)
{
    if (archive_read_open1(unpacker->state->archive) < ARCHIVE_WARN)
        unpacker->problem = explain(unpacker, NULL);
    else
        read_header(unpacker, 0);
}

static bool add_layer(struct unpacker_state *state, int filter)
{
    struct layer *layer = ++state->innermost;
    struct archive_entry *header;
    *layer = (struct layer){.state = state, .archive = new_archive()};
    /* A forced format reads nothing yet, and so hides no error. Before 3.5 this one cannot be. */
    if (archive_read_set_format(layer->archive, ARCHIVE_FORMAT_RAW) != ARCHIVE_OK)
        archive_read_support_format_raw(layer->archive);
    if (archive_read_append_filter(layer->archive, filter) != ARCHIVE_OK ||
        archive_read_open(layer->archive, layer, NULL, feed_layer, NULL) < ARCHIVE_WARN ||
        archive_read_next_header(layer->archive, &header) < ARCHIVE_WARN)
        state->failed = layer->archive;
    return !state->failed;
}

/* Returns NULL, or why the file cannot be read. */
static const char *add_layers(struct unpacker *unpacker)
{
    struct unpacker_state *state = unpacker->state;
    for (;;) {
        struct layer *layer = state->innermost;
        la_ssize_t size = read_layer(layer, &layer->peeked);
        if (size < 0)
            return explain(unpacker, NULL);
        if (!size && layer->archive) /* a gzip that is cut in its header ends at once */
            return archive_filter_bytes(layer->archive, -1) ? "the file is empty"
                                                            : "the file" CUT_SHORT;
        layer->peeked_size = (size_t)size;
        int filter = filter_for(layer->peeked, layer->peeked_size);
        if (filter == ARCHIVE_FILTER_NONE)
            return NULL;
        if (layer == &state->layers[MOST_COMPRESSIONS])
            return "past the limit on nesting, which is a file compressed twice";
        unpacker->is_compressed = true;
        if (!add_layer(state, filter))
            return explain(unpacker, NULL);
    }
}

/* A zip is read by the list at its end. This finds one that has lost that, or has no files. */
static void check_start_of_zip(struct unpacker *unpacker, int fd)
{
    CLEANUP(unpack_close) struct unpacker zip;
    archive_read_support_format_zip_streamable(prepare(&zip, fd));
    start(&zip);
    if (zip.container == CONTAINER_ZIP) {
        unpacker->container = CONTAINER_ZIP;
        unpacker->problem = zip.has_entry || zip.problem ? "the zip" CUT_SHORT : NULL;
    }
    unpacker->has_entry = false;
}

static void open_file(struct unpacker *unpacker, int fd, bool may_be_tar)
{
    struct archive *archive = prepare(unpacker, fd);
    if ((unpacker->problem = add_layers(unpacker)))
        return;
    if (may_be_tar) {
        archive_read_support_format_tar(archive);
        /* A loop over nodes writes one tar after another. */
        archive_read_set_format_option(archive, "tar", "read_concatenated_archives", "1");
    }
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    if (!unpacker->is_compressed) {
        archive_read_support_format_zip_seekable(archive);
        archive_read_set_skip_callback(archive, skip);
        archive_read_set_seek_callback(archive, seek);
    }
    start(unpacker);
}

void unpack_open(struct unpacker *unpacker, int fd)
{
    /* The same zone, but glibc no longer looks at that file again for each entry's date. */
    setenv("TZ", ":/etc/localtime", false);
    open_file(unpacker, fd, true);
    /* A tar from before POSIX has no signature. Zeros pass for one, and so does the odd trace. */
    if (archive_format(unpacker->state->archive) == ARCHIVE_FORMAT_TAR) {
        struct unpacker tar = *unpacker;
        open_file(unpacker, fd, false);
        unpack_close(&tar);
    }
    if (unpacker->container == CONTAINER_NONE && !unpacker->problem)
        check_start_of_zip(unpacker, fd);
}

void unpack_open_pipe(struct unpacker *unpacker, int fd)
{
    struct archive *archive = prepare(unpacker, fd);
    unpacker->state->is_pipe = true;
    archive_read_support_format_raw(archive);
    archive_read_support_format_empty(archive);
    start(unpacker);
}

const char *unpack_open_at(struct unpacker *unpacker, int fd, size_t index)
{
    unpack_open(unpacker, fd);
    return unpack_skip_to(unpacker, index);
}

const char *unpack_skip_to(struct unpacker *unpacker, size_t index)
{
    while (unpacker->has_entry && unpacker->entry.index < index)
        unpack_next(unpacker);
    if (unpacker->has_entry)
        return NULL;
    return unpacker->problem ? unpacker->problem : "the file changed while it was being read";
}

void unpack_next(struct unpacker *unpacker)
{
    bool is_tar = unpacker->container == CONTAINER_TAR;
    /* A zip's list says where the next entry is, whatever became of this one. */
    if (is_tar && unpacker->entry.damage)
        unpacker->problem = unpacker->entry.damage;
    else if (is_tar && archive_read_data_skip(unpacker->state->archive) < ARCHIVE_WARN)
        unpacker->problem = explain(unpacker, NULL);
    unpacker->has_entry = false;
    if (!unpacker->problem)
        read_header(unpacker, unpacker->entry.index + 1);
}

void unpack_close(struct unpacker *unpacker)
{
    archive_read_free(unpacker->state->archive);
    for (size_t i = 1; i <= MOST_COMPRESSIONS; i++)
        archive_read_free(unpacker->state->layers[i].archive);
    free(unpacker->state);
}

/* The last block comes together with the news that a checksum fails. */
static const char *copy_block(struct unpacker *unpacker, struct scratch *file)
{
    struct entry *entry = &unpacker->entry;
    const void *bytes = NULL;
    size_t size = 0;
    la_int64_t offset = 0;
    int status = archive_read_data_block(unpacker->state->archive, &bytes, &size, &offset);
    entry->has_ended = status != ARCHIVE_OK;
    if (entry->has_ended && status != ARCHIVE_EOF)
        entry->damage = explain(unpacker, DAMAGED_IN_ZIP);
    if (status == ARCHIVE_EOF && unpacker->container == CONTAINER_TAR) /* it may end in a hole */
        return scratch_write(file, NULL, 0, entry->size);
    if (!bytes || !size)
        return NULL;
    if ((uint64_t)offset < file->size || (uint64_t)offset > entry->size)
        return "the file is damaged";
    return scratch_write(file, bytes, size, (uint64_t)offset);
}

const char *unpack_copy(struct unpacker *unpacker, struct scratch *file, uint64_t size,
                        uint64_t expansion)
{
    const struct unpacker_state *state = unpacker->state;
    const char *problem = unpacker->entry.refusal;
    while (!problem && !unpacker->entry.has_ended && file->size < size) {
        problem = copy_block(unpacker, file);
        uint64_t packed = minus_or_zero(packed_position_of(state), state->entry_start);
        if (file->filled > FREE_EXPANSION + expansion * packed)
            return EXPANDS;
        if (file->filled > TRACE_MAX_SIZE)
            return TOO_LARGE;
    }
    return problem;
}

uint64_t unpack_position(const struct unpacker *unpacker)
{
    return position_of(unpacker->state);
}

bool unpack_recognizes(int fd)
{
    CLEANUP(unpack_close) struct unpacker unpacker;
    unpack_open(&unpacker, fd);
    return unpacker.container != CONTAINER_NONE || unpacker.problem;
}
