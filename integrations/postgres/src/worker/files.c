#include "../versions.h"
// The others need that one first.
#include <fnmatch.h>
#include <storage/fd.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utils/timestamp.h>

#include "complaints.h"
#include "files.h"

enum { MOST_BUNDLES = 16, MOST_LOGS = 8, LOG_BYTES = 8 << 20 };

typedef struct Kept {
    char *path;
    struct stat status;
} Kept;

static int newest_first(const ListCell *left, const ListCell *right) {
    const struct timespec a = ((Kept *)lfirst(left))->status.st_mtim;
    const struct timespec b = ((Kept *)lfirst(right))->status.st_mtim;
    if (a.tv_sec != b.tv_sec) return a.tv_sec < b.tv_sec ? 1 : -1;
    return (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

// It touches only what has a name of ours.
static void keep_newest(const char *directory, const char *pattern, int count) {
    List *all = NIL;
    DIR *listing = AllocateDir(directory);
    for (struct dirent *file; (file = ReadDirExtended(listing, directory, LOG));) {
        Kept *kept = palloc(sizeof *kept);
        kept->path = psprintf("%s/%s", directory, file->d_name);
        if (fnmatch(pattern, file->d_name, 0) == 0 && lstat(kept->path, &kept->status) == 0)
            all = lappend(all, kept);
    }
    FreeDir(listing);
    list_sort(all, newest_first);
    for (int i = count; i < list_length(all); i++) {
        const Kept *old = list_nth(all, i);
        if (S_ISDIR(old->status.st_mode)) {
            rmtree(old->path, true);
        } else {
            unlink(old->path);
        }
    }
}

void remove_old_bundles(const char *directory) {
    keep_newest(directory, "[0-9]*-" TASK_PREFIX "????????????????*", MOST_BUNDLES);
}

const isojit_event_log *event_log_in(const char *directory) {
    static isojit_event_log *log;
    static char its_directory[MAXPGPATH];
    static char path[MAXPGPATH];
    if (!*directory) return NULL;
    struct stat status;
    if (log && strcmp(directory, its_directory) == 0 && stat(path, &status) == 0 &&
        status.st_size < LOG_BYTES)
        return log;
    // Tasks that are under way keep the old one open.
    isojit_event_log_free(log);
    log = NULL;
    strlcpy(its_directory, directory, sizeof its_directory);
    snprintf(path, sizeof path, "%s/isojit-%lld.jsonl", directory,
             (long long)GetCurrentTimestamp());
    // If this fails, the next call says why.
    MakePGDirectory(directory);
    if (isojit_event_log_create(path, strlen(path), &log)) {
        complain(psprintf("no event log is kept: %s", isojit_error_message(NULL)));
        return NULL;
    }
    keep_newest(directory, "isojit-[0-9]*.jsonl", MOST_LOGS);
    return log;
}
