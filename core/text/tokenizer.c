/* The tokenizer's handle. */
#include "text/parts.h"

omni_tokenizer *om_tokenizer_create(void)
{
    omni_tokenizer *tokenizer = om_alloc(1, sizeof *tokenizer);
    if (tokenizer) {
        atomic_init(&tokenizer->refs, 1);
        tokenizer->bpe.unknown = -1;
    }
    return tokenizer;
}

omni_status om_tokenizer_finish(omni_tokenizer *tokenizer, omni_error **error)
{
    if (tokenizer->before.failed || tokenizer->after.failed)
        return om_no_memory(error);
    om_bpe_finish(&tokenizer->bpe, &tokenizer->vocab);
    const char *eos = om_names_get(&tokenizer->named_tokens, "eos_token");
    tokenizer->eos = eos ? om_vocab_search(&tokenizer->vocab, eos) : -1;
    return om_added_index(tokenizer, error);
}

static size_t find_name(const om_names *names, const char *name)
{
    size_t i = 0;
    while (i < names->count && strcmp(names->at[i].name, name) != 0)
        i++;
    return i;
}

omni_status om_names_set(om_names *names, const char *name, const char *text, omni_error **error)
{
    enum { MAX_NAMES = 1024 };
    size_t i = find_name(names, name);
    if (i == MAX_NAMES)
        return om_fail(error, OMNI_ERROR_LIMIT, "more than %d named tokens or templates", MAX_NAMES);
    /* One allocation holds both. */
    char *both = om_reserve(&names->at, &names->capacity, i + 1, sizeof *names->at)
                     ? om_format("%s%c%s", name, 0, text)
                     : NULL;
    if (!both)
        return om_no_memory(error);
    if (i < names->count)
        om_free(names->at[i].name);
    else
        names->count++;
    names->at[i] = (struct om_name){both, both + strlen(name) + 1};
    return OMNI_OK;
}

const char *om_names_get(const om_names *names, const char *name)
{
    size_t i = find_name(names, name);
    return i < names->count ? names->at[i].text : NULL;
}

static void free_names(om_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        om_free(names->at[i].name);
    om_free(names->at);
}

const char *om_tokenizer_template(const omni_tokenizer *tokenizer, const char *name)
{
    return om_names_get(&tokenizer->templates, name);
}

omni_status om_tokenizer_fallback_template(omni_tokenizer *tokenizer, const char *source,
                                           omni_error **error)
{
    return om_tokenizer_template(tokenizer, "default")
               ? OMNI_OK
               : om_names_set(&tokenizer->templates, "default", source, error);
}

bool om_tokenizer_named_token(const omni_tokenizer *tokenizer, size_t index, const char **name,
                              const char **text)
{
    if (index >= tokenizer->named_tokens.count)
        return false;
    *name = tokenizer->named_tokens.at[index].name;
    *text = tokenizer->named_tokens.at[index].text;
    return true;
}

int32_t om_tokenizer_eos(const omni_tokenizer *tokenizer)
{
    return tokenizer->eos;
}

size_t om_tokenizer_size(const omni_tokenizer *tokenizer)
{
    return tokenizer->vocab.size;
}

void omni_tokenizer_release(omni_tokenizer *tokenizer)
{
    if (!tokenizer || !om_unref(&tokenizer->refs))
        return;
    om_vocab_free(&tokenizer->vocab);
    om_steps_free(&tokenizer->normalizer);
    om_steps_free(&tokenizer->splitter);
    om_steps_free(&tokenizer->decoder);
    om_bytes_free(&tokenizer->before);
    om_bytes_free(&tokenizer->after);
    free_names(&tokenizer->templates);
    free_names(&tokenizer->named_tokens);
    om_pairs_free(&tokenizer->bpe.merges);
    om_bytes_free(&tokenizer->bpe.ranks);
    om_bytes_free(&tokenizer->bpe.joined);
    om_pairs_free(&tokenizer->raw.edges);
    om_pairs_free(&tokenizer->normalized.edges);
    om_free(tokenizer->lexicon);
    om_free(tokenizer);
}
