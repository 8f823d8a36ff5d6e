#include "allocator.h"

#include "support/support.h"

#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <stdlib.h>

static const bool *sparing;
static struct {
    uintptr_t start, size;
} code[8];
static size_t code_count;

static int find_code(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (fnmatch("*/lib@(c|json-c|pcre2-8|utf8proc|xxhash|zip).so*", library->dlpi_name, FNM_EXTMATCH))
        return 0;
    for (const ElfW(Phdr) *at = library->dlpi_phdr; at < library->dlpi_phdr + library->dlpi_phnum;
         at++)
        if (at->p_type == PT_LOAD && at->p_flags & PF_X && code_count < OM_COUNT(code)) {
            code[code_count].start = library->dlpi_addr + at->p_vaddr;
            code[code_count++].size = at->p_memsz;
        }
    return 0;
}

void allocator_join(const bool *spared)
{
    if (!code_count)
        dl_iterate_phdr(find_code, NULL);
    sparing = spared;
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
static bool fails(const void *caller)
{
    for (size_t i = 0; sparing && !*sparing && i < code_count; i++)
        if ((uintptr_t)caller - code[i].start < code[i].size && test_call_fails()) {
            errno = ENOMEM;
            return true;
        }
    return false;
}

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names for its own
__typeof__(malloc) __libc_malloc;
__typeof__(calloc) __libc_calloc;
__typeof__(realloc) __libc_realloc;
// NOLINTEND(bugprone-reserved-identifier)

void *malloc(size_t bytes)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_malloc(bytes);
}

void *calloc(size_t count, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *memory, size_t bytes)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_realloc(memory, bytes);
}
#endif
