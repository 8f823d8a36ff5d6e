#include "reply/reply.h"

#include "reply/calls.h"
#include "text/parts.h"
#include "text/utf8.h"

#include <string.h>

typedef enum {
    OPENING,   /* reasoning may start */
    REASONING, /* up to its closing marker */
    BOUNDARY,  /* before the answer or after a call, where a bare call may start */
    TEXT,
    CALL
} place;

struct om_reply {
    const omni_tokenizer *tokenizer; /* the request's decoder keeps it alive */
    const om_thought_form *thought;
    om_call_reader reader;
    bool one_call, called;

    place place;
    bool trims;    /* white space that comes next only pads a marker */
    om_bytes held; /* what is undecided: white space, the start of a marker, or a call */
    size_t blank;  /* the white space that it starts with, so that a long run is read once */
    size_t body;   /* in a CALL, where `held` is past the opening marker */
    om_bytes text, reasoning;
};

omni_status om_reply_create(const om_reply_plan *plan, om_reply **reply, omni_error **error)
{
    om_reply *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    made->tokenizer = plan->tokenizer;
    made->thought = plan->thought;
    made->reader.form = plan->form;
    made->one_call = plan->one_call;
    if (plan->start == OM_START_REASONING)
        made->place = REASONING;
    else if (plan->continues)
        made->place = TEXT;
    else
        made->place = plan->thought && plan->start == OM_START_OPEN ? OPENING : BOUNDARY;
    made->trims = plan->start != OM_START_OPEN && !plan->continues;
    om_bytes_add(&made->reader.names, plan->names.data, plan->names.length);
    if (made->reader.names.failed) {
        om_reply_free(made);
        return om_no_memory(error);
    }
    *reply = made;
    return OMNI_OK;
}

void om_reply_free(om_reply *reply)
{
    if (!reply)
        return;
    om_bytes_free(&reply->reader.names);
    om_bytes_free(&reply->reader.calls);
    om_bytes_free(&reply->held);
    om_bytes_free(&reply->text);
    om_bytes_free(&reply->reasoning);
    om_free(reply);
}

/* ---- The places. Each function returns whether it has moved on to another. ---- */

/* Takes bytes from the front of what is held. They go to `out`, unless that is NULL. */
static void release(om_reply *reply, size_t count, om_bytes *out)
{
    om_bytes *held = &reply->held;
    if (!count)
        return;
    if (out)
        om_bytes_add(out, held->data, count);
    held->length -= count;
    memmove(held->data, held->data + count, held->length + 1);
    reply->blank =
        om_skip_space(held->data, reply->blank - OM_MIN(reply->blank, count), held->length);
}

static bool enter(om_reply *reply, place next, bool trims)
{
    reply->place = next;
    reply->trims = trims;
    return true;
}

static bool enter_call(om_reply *reply, size_t body)
{
    reply->body = body;
    reply->reader.extent = (om_extent){0};
    return enter(reply, CALL, false);
}

/* Releases all that can be neither `marker` nor the white space before it. Returns the offset past
 * the marker in what is left, or 0 if it is not there. */
static size_t release_up_to(om_reply *reply, const char *marker, bool last, om_bytes *out)
{
    const char *text = reply->held.data;
    size_t length = reply->held.length, at = reply->blank;
    om_verdict verdict = OM_BROKEN;
    while (at < length && (verdict = om_match(text + at, length - at, marker, last)) == OM_BROKEN)
        at++;
    size_t count = at > reply->blank ? om_skip_space_back(text, 0, at) : 0;
    if (last && verdict != OM_WHOLE)
        count = length;
    release(reply, count, out);
    return verdict == OM_WHOLE ? at - count + strlen(marker) : 0;
}

static bool read_opening(om_reply *reply, bool last)
{
    const om_bytes *held = &reply->held;
    size_t at = reply->blank;
    om_verdict verdict = om_match(held->data + at, held->length - at, reply->thought->open, last);
    if (verdict != OM_WHOLE)
        return verdict == OM_BROKEN && enter(reply, BOUNDARY, false);
    release(reply, at + strlen(reply->thought->open), NULL);
    return enter(reply, REASONING, true);
}

static bool read_reasoning(om_reply *reply, bool last)
{
    size_t end = release_up_to(reply, reply->thought->close, last, &reply->reasoning);
    release(reply, end, NULL);
    return end && enter(reply, BOUNDARY, true);
}

static bool read_boundary(om_reply *reply, bool last)
{
    const om_bytes *held = &reply->held;
    if (!reply->reader.form || !reply->reader.form->bare)
        return enter(reply, TEXT, reply->trims);
    bool joined = reply->called && held->data[0] == ';';
    size_t at = joined ? om_skip_space(held->data, 1, held->length) : reply->blank;
    if (at == held->length && !last)
        return false;
    return held->data[at] == '{' ? enter_call(reply, at) : enter(reply, TEXT, false);
}

static bool read_text(om_reply *reply, bool last)
{
    if (!reply->reader.form) {
        release(reply, reply->held.length, &reply->text);
        return false;
    }
    size_t body = release_up_to(reply, reply->reader.form->open, last, &reply->text);
    return body && enter_call(reply, body);
}

/* What turns out to be no call is text, marker and all, and may hold the start of another. */
static bool read_call(om_reply *reply, bool last)
{
    size_t used = 0;
    om_verdict verdict = om_calls_read(&reply->reader, reply->held.data + reply->body,
                                       reply->held.length - reply->body, last, &used);
    if (verdict == OM_UNFINISHED)
        return false;
    if (verdict == OM_BROKEN) {
        release(reply, reply->body, &reply->text);
        return enter(reply, TEXT, false);
    }
    release(reply, reply->body + used, NULL);
    reply->called = true;
    return enter(reply, BOUNDARY, true);
}

bool om_reply_push(om_reply *reply, const char *text, size_t length, bool last)
{
    static bool (*const readers[])(om_reply *, bool) = {
        [OPENING] = read_opening, [REASONING] = read_reasoning, [BOUNDARY] = read_boundary,
        [TEXT] = read_text,       [CALL] = read_call,
    };
    om_bytes_add(&reply->held, text, length);
    if (reply->held.failed)
        return false;
    reply->blank = om_skip_space(reply->held.data, reply->blank, reply->held.length);
    do {
        if (reply->trims)
            release(reply, reply->blank, NULL);
        reply->trims &= !reply->held.length;
    } while (!om_reply_is_complete(reply) && readers[reply->place](reply, last));
    return !reply->text.failed && !reply->reasoning.failed && !reply->reader.calls.failed;
}

/* ---- Tokens ---- */

/* The marker that `token` is, if it is a control token, for which a decoder gives no text. */
static const char *control_marker(const om_reply *reply, int32_t token)
{
    const om_vocab *vocab = &reply->tokenizer->vocab;
    if (token < 0 || (size_t)token >= vocab->size || !(vocab->tokens[token].flags & OM_TOKEN_CONTROL))
        return NULL;
    om_thought_form thought = reply->thought ? *reply->thought : (om_thought_form){0};
    om_call_form form = reply->reader.form ? *reply->reader.form : (om_call_form){0};
    const char *markers[] = {thought.open, thought.close,  form.open,
                             form.close,   form.before_id, form.before_arguments};
    size_t length = vocab->tokens[token].length;
    for (size_t i = 0; i < OM_COUNT(markers); i++)
        if (markers[i] && strlen(markers[i]) == length &&
            memcmp(markers[i], om_vocab_text(vocab, token), length) == 0)
            return markers[i];
    return NULL;
}

omni_status om_reply_decode(om_reply *reply, omni_decoder *decoder, int32_t token, const char **text,
                            size_t *length, omni_error **error)
{
    const char *marker = control_marker(reply, token), *piece;
    size_t size;
    OM_TRY(omni_decoder_push(decoder, marker ? -1 : token, &piece, &size, error));
    if (!om_reply_push(reply, piece, size, token < 0) ||
        (marker && !om_reply_push(reply, marker, strlen(marker), false)))
        return om_no_memory(error);
    *text = om_reply_text(reply, length);
    return OMNI_OK;
}

bool om_reply_is_complete(const om_reply *reply)
{
    return reply && reply->one_call && reply->called;
}

/* ---- Results ---- */

void om_reply_forget(om_reply *reply)
{
    if (reply)
        reply->text.length = reply->reasoning.length = reply->reader.calls.length = 0;
}

static const char *text_of(const om_bytes *bytes, size_t *length)
{
    if (length)
        *length = bytes->length;
    return bytes->length ? bytes->data : "";
}

const char *om_reply_text(const om_reply *reply, size_t *length)
{
    return text_of(reply ? &reply->text : &(om_bytes){0}, length);
}

const char *om_reply_reasoning(const om_reply *reply, size_t *length)
{
    return text_of(reply ? &reply->reasoning : &(om_bytes){0}, length);
}

const char *om_reply_call(const om_reply *reply, size_t index, const char **arguments)
{
    for (size_t at = 0; reply && !reply->reader.calls.failed && at < reply->reader.calls.length;
         index--) {
        const char *name = reply->reader.calls.data + at, *rest = name + strlen(name) + 1;
        if (!index) {
            if (arguments)
                *arguments = rest;
            return name;
        }
        at += strlen(name) + strlen(rest) + 2;
    }
    return NULL;
}
