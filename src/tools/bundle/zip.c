/* Writes a bundle as a zip, in memory. */
#include "tools/bundle/bundle.h"

#include <archive.h>
#include <archive_entry.h>

/* With its files in memory, libarchive can fail for nothing else. */
static void require(bool succeeded)
{
    if (!succeeded)
        memory_exhausted();
}

static la_ssize_t append(struct archive *archive UNUSED, void *zip, const void *bytes, size_t size)
{
    buffer_append(zip, bytes, size);
    return (la_ssize_t)size;
}

/* It has no date, which would take room and tell the packer's time zone. */
static void add_entry(struct archive *archive, const char *name, const struct buffer *bytes)
{
    struct archive_entry *entry = archive_entry_new();
    require(entry);
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)bytes->count);
    require(archive_write_header(archive, entry) == ARCHIVE_OK);
    for (size_t done = 0; done < bytes->count;) {
        la_ssize_t size =
            archive_write_data(archive, bytes->items + done, min_u64(bytes->count - done, GIB));
        require(size > 0);
        done += (size_t)size;
    }
    archive_entry_free(entry);
}

void bundle_zip(struct buffer *zip, const struct bundle *bundle, bool compress)
{
    struct archive *archive = archive_write_new();
    zip->count = 0;
    require(archive && archive_write_set_format_zip(archive) == ARCHIVE_OK);
    require(compress || archive_write_zip_set_compression_store(archive) == ARCHIVE_OK);
    archive_write_set_bytes_per_block(archive, 0); /* or it is padded, as for a tape */
    require(archive_write_open(archive, zip, NULL, append, NULL) == ARCHIVE_OK);
    vec_each (file, &bundle->files)
        add_entry(archive, file->name, &file->bytes);
    vec_each (row, &bundle->rows)
        if (row->name)
            add_entry(archive, row->name, &row->packed.bytes);
    require(archive_write_free(archive) == ARCHIVE_OK);
}
