#include "expected.h"

#include "formats/checkpoint.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

test_tensor test_expected(const char *folder, const char *name)
{
    om_checkpoint file = {0};
    OK(om_checkpoint_open(folder, "expected.safetensors", &file, &test_error));
    const om_tensor *tensor = om_checkpoint_find(&file, name);
    ck_assert_msg(tensor && tensor->rank && tensor->bytes, "%s has no %s", folder, name);
    void *data = test_keep(malloc(tensor->bytes));
    OK(om_file_read(file.files, tensor->offset, data, tensor->bytes, &test_error));
    size_t count = tensor->bytes / tensor->type->bytes,
           columns = tensor->shape[OM_MIN(tensor->rank, OM_MAX_RANK) - 1];
    test_tensor found = {strcmp(tensor->type->name, "F32") == 0 ? data : NULL,
                         strcmp(tensor->type->name, "I32") == 0 ? data : NULL, count, count / columns,
                         columns};
    om_checkpoint_close(&file);
    return found;
}

double test_worst_row(const float *got, test_tensor wanted)
{
    double worst = 0;
    for (size_t at = 0; at < wanted.count; at += wanted.columns) {
        double error = test_relative_error(got + at, wanted.floats + at, wanted.columns);
        worst = isnan(error) ? INFINITY : fmax(worst, error);
    }
    return worst;
}
