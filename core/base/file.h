/* Reading files. Every error names the path. */
#ifndef OM_BASE_FILE_H
#define OM_BASE_FILE_H

#include "base/base.h"

/* Closed when zeroed. */
typedef struct om_file {
    char *path;
    int fd;
    uint64_t size;
} om_file;

/* Opens a regular file. What an unfinished download, clone or copy left is an error that says so. */
omni_status om_file_open(const char *path, om_file *file, omni_error **error);
/* Reads exactly `bytes`. Safe from several threads. */
omni_status om_file_read(const om_file *file, uint64_t offset, void *buffer, size_t bytes,
                         omni_error **error);
void om_file_close(om_file *file);

/* OMNI_ERROR_IO, with the reason in errno. */
omni_status om_file_error(const char *path, omni_error **error);

/* Reads a whole text file into empty `text`, without its byte order mark. */
omni_status om_read_text(const char *path, om_bytes *text, omni_error **error);

/* True for a dangling link too, so that opening it reports the fault. */
bool om_path_exists(const char *path);
bool om_is_folder(const char *path);
/* The path if it is a folder, and else the folder that holds it, for om_free; or NULL. */
char *om_folder_of(const char *path);

#endif
