/* The lists of steps that normalise, split and decode. */
#include "text/parts.h"

static size_t length_of(const char *text, size_t length)
{
    return length || !text ? length : strlen(text);
}

omni_status om_steps_add(om_steps *steps, om_step_spec spec, omni_error **error)
{
    if (steps->count == OM_MAX_STEPS)
        return om_fail(error, OMNI_ERROR_LIMIT, "past the limit of %d steps", OM_MAX_STEPS);
    om_step *step = &steps->at[steps->count++];
    *step = (om_step){.kind = spec.kind,
                      .invert = spec.invert,
                      .behaviour = spec.behaviour,
                      .prefix = spec.prefix,
                      .left = spec.left,
                      .right = spec.right};
    if (steps->count > 1)
        step->fused =
            step[-1].fused || step[-1].kind == OM_STEP_FUSE || step[-1].kind == OM_STEP_ALPHABET;

    size_t length = length_of(spec.text, spec.text_length);
    if (spec.text && om_utf8_valid(spec.text, length) < length)
        return om_fail(error, OMNI_ERROR_FORMAT, "its text is not valid UTF-8");
    if ((spec.kind == OM_STEP_SPACES || spec.kind == OM_STEP_STRIP) &&
        (!spec.text || om_utf8_size(*spec.text) != length))
        return om_fail(error, OMNI_ERROR_FORMAT, "its text must be one character");
    om_bytes_add(&step->text, spec.text, length);
    if (step->text.failed)
        return om_no_memory(error);
    if (!spec.pattern)
        return OMNI_OK;
    return om_pattern_compile(&step->pattern, spec.pattern,
                              length_of(spec.pattern, spec.pattern_length), spec.regex, error);
}

void om_steps_free(om_steps *steps)
{
    for (size_t i = 0; i < steps->count; i++) {
        om_pattern_free(&steps->at[i].pattern);
        om_bytes_free(&steps->at[i].text);
    }
}

void om_step_scratch_free(om_step_scratch *scratch)
{
    om_matcher_free(&scratch->matcher);
    for (size_t i = 0; i < OM_MAX_STEPS; i++) {
        om_draft_free(&scratch->drafts[i]);
        om_bytes_free(&scratch->copies[i]);
    }
}
