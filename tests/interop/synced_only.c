// Preloaded into a process, this records what it syncs: all that a loss of power is sure to leave.
//
// Each sync of a file puts the file's content into the folder $SYNCED, and each sync of a folder a line for each of
// its entries. The records are named by inode and time of birth, since inodes are used again.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ID_SIZE = 64 };

static int identify(int folder, const char *name, char id[ID_SIZE], int *is_folder) {
    struct statx found;
    if (statx(folder, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_INO | STATX_BTIME, &found) != 0) {
        return -1;
    }
    snprintf(id, ID_SIZE, "%llu-%lld-%u", found.stx_ino, found.stx_btime.tv_sec, found.stx_btime.tv_nsec);
    *is_folder = S_ISDIR(found.stx_mode);
    return 0;
}

static void list_entries(int folder, int record) {
    DIR *entries = fdopendir(openat(folder, ".", O_RDONLY));
    for (struct dirent *entry; entries && (entry = readdir(entries));) {
        char id[ID_SIZE];
        int is_folder;
        if (identify(folder, entry->d_name, id, &is_folder) == 0) {
            dprintf(record, "%s %s %s\n", id, is_folder ? "folder" : "file", entry->d_name);
        }
    }
    if (entries) closedir(entries);
}

// Closing any descriptor of a file drops SQLite's locks on it, so one that can be read is not opened again.
static void copy_content(int file, int record) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int readable = (fcntl(file, F_GETFL) & O_ACCMODE) == O_WRONLY ? open(path, O_RDONLY) : file;
    off_t offset = 0;
    while (sendfile(record, readable, &offset, 1 << 30) > 0) {}
    if (readable != file) close(readable);
}

int fsync(int file) {
    char id[ID_SIZE];
    int is_folder, records = open(getenv("SYNCED"), O_RDONLY);
    // One at a time, or an older listing could replace a newer one.
    if (records < 0 || flock(records, LOCK_EX) != 0 || identify(file, "", id, &is_folder) != 0) abort();
    int draft = openat(records, "draft", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    (is_folder ? list_entries : copy_content)(file, draft);
    if (close(draft) != 0 || renameat(records, "draft", records, id) != 0) abort();
    return close(records);
}

int fdatasync(int file) { return fsync(file); }
