/* The reader of archives and compressed files. An entry whose CRC fails is still read, so checksums
 * hide nothing. */
#include "exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    exercise(data, size);
    return 0;
}
