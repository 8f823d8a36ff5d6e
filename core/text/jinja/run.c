/* One render from start to end, with its memory, limits and failures. */
#include "text/jinja/run.h"

#include "base/bytes.h"
#include "base/json.h"
#include "text/jinja/eval.h"
#include "text/tokenizer.h"

enum { BLOCK_SIZE = 64 << 10, MAX_STACK = 128 << 10 };

typedef struct block {
    struct block *next;
    int64_t data[];
} block;

static _Noreturn void escape(jinja *j, omni_status status)
{
    j->status = status;
    longjmp(j->escape, 1);
}

void jinja_raise(jinja *j, omni_status status, const char *format, ...)
{
    om_bytes message = {0};
    if (j->at != JINJA_NOWHERE) {
        size_t line = 1, column = 1;
        for (size_t i = 0; i < j->at; i++) {
            line += j->source.text[i] == '\n';
            column = j->source.text[i] == '\n' ? 1 : column + ((j->source.text[i] & 0xC0) != 0x80);
        }
        om_bytes_printf(&message, "chat template, line %zu, column %zu: ", line, column);
    }
    va_list list;
    va_start(list, format);
    om_bytes_vprintf(&message, format, list);
    va_end(list);
    for (size_t i = 0; i < message.length; i++)
        if ((unsigned char)message.data[i] < ' ')
            message.data[i] = ' ';
    status = message.failed ? om_no_memory(j->error) : om_fail(j->error, status, "%s", message.data);
    om_bytes_free(&message);
    escape(j, status);
}

void jinja_refuse(jinja *j, const char *verb, value v)
{
    if (v.kind != V_UNDEFINED)
        jinja_fail(j, "cannot %s %s", verb, jinja_kind_name(v));
    if (v.form == FORM_MUTATOR)
        jinja_fail(j, "'%.*s' is not allowed: lists and dicts cannot change", (int)v.length, v.text);
    jinja_fail(j, "'%.*s' is undefined", (int)v.length, v.text);
}

void *jinja_alloc(jinja *j, size_t count, size_t size)
{
    if (count > (j->limits.memory - j->memory) / size)
        jinja_raise(j, OMNI_ERROR_LIMIT, "past the limit of %zu MiB of memory",
                    j->limits.memory >> 20);
    size_t bytes = (count * size + 7) & ~(size_t)7;
    j->memory = OM_MIN(j->memory + bytes, j->limits.memory);
    if (bytes >= j->spare_size) {
        bool alone = bytes > BLOCK_SIZE / 8;
        block *made = om_alloc(1, sizeof *made + (alone ? bytes : BLOCK_SIZE));
        if (!made)
            escape(j, om_no_memory(j->error));
        made->next = j->blocks;
        j->blocks = made;
        if (alone)
            return made->data;
        j->spare = (char *)made->data;
        j->spare_size = BLOCK_SIZE;
    }
    j->spare += bytes;
    j->spare_size -= bytes;
    return j->spare - bytes;
}

void jinja_spend(jinja *j, size_t steps)
{
    if (steps > j->limits.steps - j->steps)
        jinja_raise(j, OMNI_ERROR_LIMIT, "past the limit of %zu steps", j->limits.steps);
    j->steps += steps;
}

/* Measuring the stack bounds every kind of recursion at once, whatever size the compiler gives
 * frames.
 */
void jinja_descend(jinja *j)
{
    jinja_spend(j, 1);
    if (j->stack_base - (uintptr_t)__builtin_frame_address(0) > MAX_STACK)
        jinja_raise(j, OMNI_ERROR_LIMIT, "nesting or recursion is past the limit of %d KiB of stack",
                    MAX_STACK >> 10);
}

value jinja_printf(jinja *j, const char *format, ...)
{
    j->scratch.length = 0;
    va_list list;
    va_start(list, format);
    om_bytes_vprintf(&j->scratch, format, list);
    va_end(list);
    if (j->scratch.failed)
        escape(j, om_no_memory(j->error));
    jinja_spend(j, 16 + j->scratch.length);
    /* With its NUL, so that the C library can read it. */
    char *text = jinja_alloc(j, j->scratch.length + 1, 1);
    memcpy(text, j->scratch.data, j->scratch.length);
    return jinja_text(text, j->scratch.length, false);
}

static void deliver(value output, om_bytes *text, om_bytes *quoted)
{
    om_bytes_add(text, output.text, output.length);
    for (size_t at = 0; at < output.length; at++) {
        om_span span = {at, at};
        while (at < output.length && jinja_quoted_at(output, at))
            span.end = ++at;
        if (span.end > span.start)
            om_bytes_add(quoted, &span, sizeof span);
    }
}

static omni_status attempt(jinja *j, const jinja_job *job, om_bytes *text, om_bytes *quoted)
{
    if (setjmp(j->escape))
        return j->status;
    j->arguments = jinja_alloc(j, JINJA_MAX_ARGUMENTS, sizeof *j->arguments);
    scope *top = jinja_new_scope(j, NULL);
    const char *source;
    top->names = *job->prepare(j, job->user, &source).dict;
    value output = TEXT("");
    jinja_execute(j, top, jinja_parse(j, jinja_lex(j, source)), &output);
    deliver(output, text, quoted);
    return text->failed || quoted->failed ? om_no_memory(j->error) : OMNI_OK;
}

omni_status jinja_render(const jinja_job *job, om_bytes *text, om_bytes *quoted, omni_error **error)
{
    jinja j = {.limits = job->limits,
               .stack_base = (uintptr_t)__builtin_frame_address(0),
               .at = JINJA_NOWHERE,
               .error = error};
    omni_status status = attempt(&j, job, text, quoted);
    while (j.blocks) {
        block *next = j.blocks->next;
        om_free(j.blocks);
        j.blocks = next;
    }
    om_bytes_free(&j.scratch);
    json_object_put(j.json);
    return status;
}
