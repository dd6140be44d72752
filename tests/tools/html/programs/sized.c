/* Writes a job's page within a given size, as a bundle does. usage: sized PATH BYTES */
#include "tools/html/page.h"

int main(int argc, char **argv)
{
    struct job job;
    struct buffer complaints = {0};
    if (argc != 3 || !job_find(&job, &(struct job_request){argv[1], .rank = UNKNOWN}, &complaints))
        return 2;
    struct page_options options = {.most_bytes = strtoull(argv[2], NULL, 10)};
    bool written = page_write(stdout, &job, &options, &complaints);
    fputs(buffer_string(&complaints), stderr);
    vec_free(&complaints);
    job_free(&job);
    return !written;
}
