/* Reading the tokenizer files of a Hugging Face folder into a tokenizer under construction. */
#ifndef OM_TEXT_HF_HF_H
#define OM_TEXT_HF_HF_H

#include "base/json.h"
#include "text/parts.h"

static inline bool om_hf_flag(const json_object *object, const char *key, bool otherwise)
{
    json_object *member = om_json_get(object, key);
    return member ? json_object_get_boolean(member) : otherwise;
}

/* The files beside the one with the vocabulary. */
typedef struct om_hf_folder {
    const char *path;
    json_object *config; /* tokenizer_config.json, or NULL */
} om_hf_folder;

/* Whether tokenizer_class is this one, or its "Fast" twin. */
static inline bool om_hf_is_class(const om_hf_folder *folder, const char *name)
{
    const char *class = om_json_text(folder->config, "tokenizer_class");
    return class && strncmp(class, name, strlen(name)) == 0;
}

/* ---- The three forms of a tokenizer, each with the files beside it ---- */

/* tokenizer.json, under any name. */
omni_status om_hf_read_whole(omni_tokenizer *tokenizer, const om_hf_folder *folder, const char *path,
                             omni_error **error);
/* SentencePiece's tokenizer.model. */
omni_status om_hf_read_pieces(omni_tokenizer *tokenizer, const om_hf_folder *folder, const char *path,
                              omni_error **error);
/* vocab.json, with merges.txt. */
omni_status om_hf_read_merges(omni_tokenizer *tokenizer, const om_hf_folder *folder, const char *path,
                              omni_error **error);

/* ---- Their parts ---- */

/* vocab.json alone. */
omni_status om_hf_read_vocab(omni_tokenizer *tokenizer, const char *path, omni_error **error);
/* The normaliser, pre-tokenizer, post-processor and decoder, from tokenizer.json's top-level object.
 */
omni_status om_hf_read_components(omni_tokenizer *tokenizer, const json_object *root,
                                  omni_error **error);
/* One added token's object. */
omni_status om_hf_add_token(omni_tokenizer *tokenizer, int64_t id, const json_object *token,
                            omni_error **error);
/* Named tokens, more added tokens and chat templates, from files that are all optional. With `bare`,
 * the vocabulary came without tokenizer.json, and these files have the last word on added tokens. */
omni_status om_hf_read_config(omni_tokenizer *tokenizer, const om_hf_folder *folder, bool bare,
                              omni_error **error);

#endif
