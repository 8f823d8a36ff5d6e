/* Ids to text, a token at a time. */
#ifndef OM_TEXT_DECODE_H
#define OM_TEXT_DECODE_H

#include "text/parts.h"

/* All that a step remembers between tokens. It is plain data, so a copy can undo a token. */
typedef struct om_decode_state {
    size_t stripped;
    bool started;
    uint8_t begun_length;
    char begun[3]; /* of a character that is not whole yet */
} om_decode_state;

/* Set the first three members and zero the rest to start. */
typedef struct om_decoding {
    const omni_tokenizer *tokenizer;
    bool show_special;
    bool whole_runs; /* hold byte tokens until their run ends: exact, but of no use for streaming */
    om_decode_state states[OM_MAX_STEPS];
    om_bytes buffers[OM_MAX_STEPS];
    om_bytes text; /* grows by whole characters */
} om_decoding;

/* Takes one id, or -1 to flush. False without memory, and then nothing has changed. */
bool om_decoding_push(om_decoding *decoding, int32_t id);
/* Takes ids from a caller, so a negative one is an error. */
omni_status om_decoding_push_all(om_decoding *decoding, const int32_t *ids, size_t count,
                                 omni_error **error);
void om_decoding_free(om_decoding *decoding);

/* Adds the bytes that a byte-level token spells. */
void om_add_spelled_bytes(om_bytes *out, const char *text, size_t length);
/* The byte of a token such as <0x41>, or -1. */
int om_named_byte(const char *text, size_t length);

#endif
