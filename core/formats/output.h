/* Writing files. Every error names the path. */
#ifndef OM_FORMATS_OUTPUT_H
#define OM_FORMATS_OUTPUT_H

#include "formats/checkpoint.h"

/* As an offset: after what was last written. A pipe takes no other. */
enum { OM_APPEND = -1 };

/* Without `replace`, an existing path is an error. om_file_close abandons the file. */
omni_status om_output_create(const char *path, bool replace, om_file *file, omni_error **error);
/* Safe from several threads. */
omni_status om_output_write(const om_file *file, int64_t offset, const void *data, size_t bytes,
                            omni_error **error);
/* Closes the file, and reports a write that failed late. */
omni_status om_output_finish(om_file *file, omni_error **error);

/* The header of a safetensors file, empty when zeroed. Release it with om_bytes_free on `text`. */
typedef struct om_safetensors_header {
    om_bytes text;
    uint64_t data_bytes;
} om_safetensors_header;

/* Lists the next tensor, and gives its offset from the end of the header. */
uint64_t om_safetensors_add(om_safetensors_header *header, const char *name,
                            const om_element_type *type, const uint64_t *shape, size_t rank);
/* Starts the file with the header, whose text then has its final length. */
omni_status om_safetensors_start(om_safetensors_header *header, const om_file *file,
                                 omni_error **error);

#endif
