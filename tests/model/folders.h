/* Making model folders that differ from a fixture in one way. JSON may use single quotes. */
#ifndef TESTS_MODEL_FOLDERS_H
#define TESTS_MODEL_FOLDERS_H

#include "formats/checkpoint.h"
#include "support/support.h"

/* A writable copy of a fixture, with these members set in its config.json. */
const char *folder_from(const char *fixture, const char *members);
/* Sets members in a JSON file, which need not exist. The value 'absent' removes one. */
void folder_patch(const char *folder, const char *name, const char *members);
void folder_copy(const char *from, const char *folder, const char *name);
/* Writes a safetensors file from its header and `bytes` of data, which are zeros if that is NULL. */
void folder_write_tensors(const char *folder, const char *name, const char *header, const void *data,
                          size_t bytes);
/* Adds to model.safetensors a copy of a tensor under a new name, or with `move` renames it. */
void folder_copy_tensor(const char *folder, const char *from, const char *to, bool move);
/* Pads a tensor of model.safetensors with zeros, to `rows` in all. */
void folder_add_rows(const char *folder, const char *name, size_t rows);
/* Overwrites bytes of a tensor. */
void folder_poke(const char *folder, const char *tensor, size_t at, const void *data, size_t bytes);

/* Loads with a runtime of its own, leaving an error in test_error. */
omni_status folder_load(const char *path, const omni_options *options, omni_model **model);

#endif
