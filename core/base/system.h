/* Every allocation, file read and thread of the library and its plugins comes from here. The tests
 * replace these functions at link time to fail each call in turn. */
#ifndef OM_BASE_SYSTEM_H
#define OM_BASE_SYSTEM_H

#include <omni/plugin.h>

#include <sys/types.h>

/* Zeroed memory, or NULL, also when the product overflows. A count of 0 gives a valid pointer. */
void *om_alloc(size_t count, size_t size);
/* As realloc, with the same rules for the product. */
void *om_realloc(void *memory, size_t count, size_t size);
void om_free(void *memory);

void *om_map(size_t bytes);
void om_unmap(void *memory, size_t bytes);

ssize_t om_pread(int fd, void *buffer, size_t bytes, uint64_t offset);

omni_thread *om_thread_start(void (*run)(void *), void *argument);
void om_thread_join(omni_thread *thread);
void om_thread_forget(omni_thread *thread);

#endif
