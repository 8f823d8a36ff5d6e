#include "hub/quant.h"

#include "hub/cache.h"
#include "util.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define PART_SUFFIX "-00001-of-00009.gguf"

static bool is_part(const char *file)
{
    return fnmatch("*-" DIGITS "-of-" DIGITS ".gguf", file, 0) == 0;
}

static size_t stem_length(const char *file)
{
    return strlen(file) - strlen(is_part(file) ? PART_SUFFIX : ".gguf");
}

static bool starts_model(const char *file)
{
    return file && cache_is_file_name(file) && ends_with(file, ".gguf") && !strstr(file, "mmproj") &&
           fnmatch("mtp-*", basename(file), 0) != 0 && (!is_part(file) || strstr(file, "-00001-of-"));
}

/* Q4_K is not part of Q4_K_M, nor F16 of BF16. */
static bool names(const char *quant, const char *file)
{
    const char *name = basename(file);
    if (ends_with(quant, ".gguf"))
        return strcmp(quant, name) == 0 || strcmp(quant, file) == 0;
    for (const char *at = name; (at = strcasestr(at, quant)); at++)
        if ((at == name || strchr("-._", at[-1])) && at[strlen(quant)] &&
            strchr("-.", at[strlen(quant)]))
            return true;
    return false;
}

static void add_choice(char **choices, const char *file)
{
    OWNED char *shorter = *choices;
    *choices = shorter ? format("%s, %s", shorter, file) : format("%s", file);
}

char *quant_choose(json_object *files, const char *quant, char **choices)
{
    const char *best = NULL;
    OWNED char *all = NULL, *matches = NULL;
    bool several = false;
    for (size_t i = 0; i < json_object_array_length(files); i++) {
        const char *file = json_object_get_string(json_object_array_get_idx(files, i));
        if (!starts_model(file))
            continue;
        add_choice(&all, file);
        if (!names(quant, file))
            continue;
        add_choice(&matches, file);
        /* Some repositories have one model both whole and in parts. */
        several |= best && (stem_length(best) != stem_length(file) ||
                            strncmp(best, file, stem_length(file)) != 0);
        best = !best || is_part(best) ? file : best;
    }
    *choices = format("%s", matches ? matches : all ? all : "none");
    return best && !several ? format("%s", best) : NULL;
}

char *quant_part(const char *first, int number)
{
    if (!is_part(first))
        return number == 1 ? format("%s", first) : NULL;
    int stem = (int)stem_length(first);
    const char *rest = first + stem + strlen("-00001");
    long count = strtol(rest + strlen("-of-"), NULL, 10);
    return number == 1 || number <= count ? format("%.*s-%05d%s", stem, first, number, rest) : NULL;
}
