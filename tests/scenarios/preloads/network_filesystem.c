/* A preload under which every open file seems to be on NFS. */
#include <linux/magic.h>
#include <sys/vfs.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int fstatfs(int fd, struct statfs *filesystem)
{
    (void)fd;
    *filesystem = (struct statfs){.f_type = NFS_SUPER_MAGIC};
    return 0;
}
