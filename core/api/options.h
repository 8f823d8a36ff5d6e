/* Reading options inside the library. `options` may be NULL everywhere. */
#ifndef OM_API_OPTIONS_H
#define OM_API_OPTIONS_H

#include "base/base.h"

typedef enum om_option {
#define OPTION(id, ...) OM_OPT_##id,
#include "api/options.def"
#undef OPTION
    OM_OPT_COUNT
} om_option;

typedef struct om_bias {
    int32_t token;
    float bias;
} om_bias;

bool om_option_given(const omni_options *options, om_option id);
/* These give the table's default for a key that is not set. */
int64_t om_option_int(const omni_options *options, om_option id); /* a flag too */
double om_option_float(const omni_options *options, om_option id);
const char *om_option_text(const omni_options *options, om_option id); /* a choice too */
/* A list: int32_t for "ints", om_bias for "biases", and for "texts" strings laid end to end, each
 * with its NUL. NULL if it is not set. */
const void *om_option_list(const omni_options *options, om_option id, size_t *count);
/* Whichever of the two sets `id`, the first for choice: the caller's options, then a model's. */
const omni_options *om_option_source(const omni_options *first, const omni_options *second,
                                     om_option id);

omni_adapter *om_option_adapter(const omni_options *options);

/* Reports progress. OMNI_ERROR_CANCELLED if the callback asks to stop. */
omni_status om_progress(const omni_options *options, uint64_t done, uint64_t total,
                        omni_error **error);

typedef struct om_log {
    omni_log_fn write;
    void *user;
} om_log;

om_log om_option_log(const omni_options *options);

#endif
