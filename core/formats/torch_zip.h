/* Where the records of a PyTorch zip archive lie in its file. */
#ifndef OM_FORMATS_TORCH_ZIP_H
#define OM_FORMATS_TORCH_ZIP_H

#include "base/file.h"

typedef struct om_torch_zip om_torch_zip;

typedef struct om_extent {
    uint64_t offset, bytes;
} om_extent;

/* Close the archive even after a failure. Errors here and below do not always name the file. */
omni_status om_torch_zip_open(const om_file *file, om_torch_zip **zip, omni_error **error);
/* Finds the record `prefix` `name`. A missing one, like an empty one, has no bytes. */
omni_status om_torch_zip_find(om_torch_zip *zip, const char *prefix, const char *name,
                              om_extent *extent, omni_error **error);
void om_torch_zip_close(om_torch_zip *zip);

#endif
