/* Reading whole float tensors through the importer, into a function in place of a backend. */
#ifndef OM_MODEL_READING_H
#define OM_MODEL_READING_H

#include "formats/checkpoint.h"

typedef struct om_read_item {
    const om_tensor *tensor; /* of rank 1 to 3 */
    uint32_t type;           /* its own, or OMNI_F32 */
} om_read_item;

/* Takes `rows` finite rows of an item, from row `first` of all its matrices together. Several threads
 * call it at once. */
typedef omni_status om_rows_fn(void *user, size_t item, size_t first, size_t rows, const void *data,
                               omni_error **error);

/* Of the options it reads "threads" and progress. */
omni_status om_read_tensors(const om_checkpoint *checkpoint, const om_read_item *items, size_t count,
                            om_rows_fn *take, void *user, const omni_options *options,
                            omni_error **error);

#endif
