#include "fuzz.h"

#include "text/jinja/jinja.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

omni_error *fuzz_error;

void fuzz_fail(const char *promise, const char *file, int line)
{
    fprintf(stderr, "%s:%d: broken: %s\n", file, line, promise);
    if (fuzz_error)
        fprintf(stderr, "%s\n", omni_error_message(fuzz_error));
    abort();
}

bool fuzz_ok(omni_status status)
{
    FUZZ_CHECK(status == (fuzz_error ? omni_error_status(fuzz_error) : OMNI_OK));
    if (status) {
        FUZZ_CHECK(*omni_error_message(fuzz_error));
        if (getenv("OMNI_FUZZ_ERRORS"))
            fprintf(stderr, "%s\n", omni_error_message(fuzz_error));
    }
    omni_error_release(fuzz_error);
    fuzz_error = NULL;
    return !status;
}

fuzz_input fuzz_part(fuzz_input *input)
{
    static const char rule[] = "\n====\n";
    const char *end = memmem(input->data, input->size, rule, sizeof rule - 1);
    fuzz_input part = {input->data, end ? (size_t)(end - input->data) : input->size};
    size_t taken = part.size + (end ? sizeof rule - 1 : 0);
    *input = (fuzz_input){input->data + taken, input->size - taken};
    return part;
}

char *fuzz_text(fuzz_input *input)
{
    fuzz_input part = fuzz_part(input);
    char *text = om_alloc(part.size + 1, 1);
    FUZZ_CHECK(text);
    return memcpy(text, part.data, part.size);
}

uint8_t fuzz_byte(fuzz_input *input)
{
    if (!input->size)
        return 0;
    input->size--;
    return (uint8_t)*input->data++;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(fuzz_folder(), remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_folder(void)
{
    static char *folder;
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        folder = om_format("%s/omni-fuzz-XXXXXX", parent ? parent : "/tmp");
        FUZZ_CHECK(folder && mkdtemp(folder) && !atexit(remove_folder));
    }
    return folder;
}

static const char *joined(char *path, const char *folder, const char *name)
{
    FUZZ_CHECK(folder && snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX);
    return path;
}

const char *fuzz_path(const char *name)
{
    static char path[PATH_MAX];
    return joined(path, fuzz_folder(), name);
}

const char *fuzz_fixture(const char *name)
{
    static char path[PATH_MAX];
    return joined(path, getenv("OMNI_FIXTURES"), name);
}

const char *fuzz_seed(const char *name)
{
    static char path[PATH_MAX];
    return joined(path, getenv("OMNI_FUZZ_SEEDS"), name);
}

unsigned fuzz_write(fuzz_input input, const char *const *names)
{
    unsigned written = 0;
    for (unsigned bit = 1; *names; names++, bit *= 2) {
        fuzz_input part = fuzz_part(&input);
        unlink(fuzz_path(*names));
        if (part.size) {
            FILE *file = fopen(fuzz_path(*names), "wb");
            FUZZ_CHECK(file && fwrite(part.data, part.size, 1, file) == 1 && !fclose(file));
            written |= bit;
        }
    }
    return written;
}

omni_options *fuzz_options(const char *pairs)
{
    omni_options *options;
    FUZZ_CHECK(!omni_options_create(&options, &fuzz_error));
    char key[32], text[64];
    for (int used; sscanf(pairs, " %31[^=]=%63s%n", key, text, &used) == 2; pairs += used)
        FUZZ_CHECK(!omni_options_set(options, key, text, &fuzz_error));
    return options;
}

omni_runtime *fuzz_runtime(void)
{
    static omni_runtime *runtime;
    if (!runtime) {
        omni_options *options = fuzz_options("threads=1");
        FUZZ_CHECK(!omni_runtime_create(options, &runtime, &fuzz_error));
        omni_options_release(options);
    }
    return runtime;
}

omni_model *fuzz_model(void)
{
    static omni_model *model;
    if (!model) {
        omni_options *options = fuzz_options("backend=cpu draft_copy=off");
        FUZZ_CHECK(
            !omni_model_load(fuzz_runtime(), fuzz_seed("model"), options, &model, &fuzz_error));
        omni_options_release(options);
    }
    return model;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names
omni_status __real_jinja_render(const jinja_job *, om_bytes *, om_bytes *, omni_error **);
omni_status __wrap_jinja_render(const jinja_job *, om_bytes *, om_bytes *, omni_error **);
void *__real_om_map(size_t bytes);
void *__wrap_om_map(size_t bytes);
void __real_om_unmap(void *memory, size_t bytes);
void __wrap_om_unmap(void *memory, size_t bytes);

/* With low limits, an endless template costs little, and work that they fail to count stands out. */
omni_status __wrap_jinja_render(const jinja_job *job, om_bytes *text, om_bytes *quoted,
                                omni_error **error)
{
    jinja_job small = *job;
    small.limits = (jinja_limits){50000, 4 << 20, 64 << 10};
    return __real_jinja_render(&small, text, quoted, error);
}

/* Small mappings come from the heap, where AddressSanitizer guards their ends. */
enum { HEAP_MAPPING = 4 << 20 };

void *__wrap_om_map(size_t bytes)
{
    void *memory;
    if (bytes > HEAP_MAPPING)
        return __real_om_map(bytes);
    return posix_memalign(&memory, 4096, bytes) ? NULL : memset(memory, 0, bytes);
}

void __wrap_om_unmap(void *memory, size_t bytes)
{
    if (bytes > HEAP_MAPPING)
        __real_om_unmap(memory, bytes);
    else
        free(memory);
}
// NOLINTEND(bugprone-reserved-identifier)
