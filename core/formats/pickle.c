/* A pickle is a program for a stack machine without jumps, so time is linear in its length. */
#include "formats/pickle.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_STEPS = 1 << 23, /* a tensor takes about 30 */
    MAX_TEXT = 1024,     /* longer text is no name, and becomes OM_PICKLE_OTHER */
    MAX_ALL_TEXT = 256 << 20,
    MAX_PROTOCOL = 5,
    WINDOW = 16 << 10
};

typedef struct {
    uint32_t *items;
    size_t count, capacity;
} indexes;

typedef struct {
    om_pickle *pickle;
    const om_file *file;
    omni_error **error;
    uint64_t at, end;
    uint64_t window_start, window_end;
    unsigned char *window;
    indexes stack, marks, memo;
} machine;

typedef enum {
    INVALID,
    PROTOCOL,
    IGNORE,
    STOP,
    MARK,
    DISCARD,
    OPAQUE,
    OPAQUE_BYTES,
    UNSIGNED,
    SIGNED,
    LONG,
    TEXT,
    NAME,
    STACK_NAME,
    LIST,
    DICT,
    SET_ITEMS,
    APPEND,
    CALL,
    STORED,
    PUT,
    PUT_NEXT,
    GET
} action;

enum { TO_MARK = 255 };

static const struct opcode {
    uint8_t action;
    uint8_t width; /* of the little-endian number that follows it */
    uint8_t taken; /* values off the stack */
} opcodes[256] = {
    [0x80] = {PROTOCOL, 1, 0},
    [0x95] = {IGNORE, 8, 0}, /* FRAME */
    ['.'] = {STOP, 0, 1},
    ['('] = {MARK, 0, 0},
    ['0'] = {DISCARD, 0, 1},
    ['1'] = {DISCARD, 0, TO_MARK},
    ['b'] = {DISCARD, 0, 1}, /* BUILD: an object's attributes, such as a state dict's _metadata */
    ['N'] = {OPAQUE, 0, 0},
    [0x88] = {OPAQUE, 0, 0}, /* True */
    [0x89] = {OPAQUE, 0, 0}, /* False */
    ['G'] = {OPAQUE, 8, 0},  /* a float */
    [0x82] = {OPAQUE, 1, 0}, /* names by registered number */
    [0x83] = {OPAQUE, 2, 0},
    [0x84] = {OPAQUE, 4, 0},
    ['C'] = {OPAQUE_BYTES, 1, 0},
    ['B'] = {OPAQUE_BYTES, 4, 0},
    [0x8e] = {OPAQUE_BYTES, 8, 0},
    [0x96] = {OPAQUE_BYTES, 8, 0}, /* a bytearray */
    [0x8b] = {OPAQUE_BYTES, 4, 0}, /* an integer of over 255 bytes */
    ['K'] = {UNSIGNED, 1, 0},
    ['M'] = {UNSIGNED, 2, 0},
    ['J'] = {SIGNED, 4, 0},
    [0x8a] = {LONG, 1, 0},
    [0x8c] = {TEXT, 1, 0},
    ['X'] = {TEXT, 4, 0},
    [0x8d] = {TEXT, 8, 0},
    ['U'] = {TEXT, 1, 0}, /* Python 2's strings */
    ['T'] = {TEXT, 4, 0},
    ['c'] = {NAME, 0, 0},
    [0x93] = {STACK_NAME, 0, 2},
    [']'] = {LIST, 0, 0},
    [')'] = {LIST, 0, 0},
    [0x85] = {LIST, 0, 1},
    [0x86] = {LIST, 0, 2},
    [0x87] = {LIST, 0, 3},
    ['t'] = {LIST, 0, TO_MARK},
    [0x8f] = {LIST, 0, 0},       /* a set */
    [0x91] = {LIST, 0, TO_MARK}, /* a frozenset */
    ['}'] = {DICT, 0, 0},
    ['s'] = {SET_ITEMS, 0, 2},
    ['u'] = {SET_ITEMS, 0, TO_MARK},
    ['a'] = {APPEND, 0, 1},
    ['e'] = {APPEND, 0, TO_MARK},
    [0x90] = {APPEND, 0, TO_MARK}, /* to a set */
    ['R'] = {CALL, 0, 2},
    [0x81] = {CALL, 0, 2}, /* NEWOBJ */
    [0x92] = {CALL, 0, 3}, /* with keywords */
    ['Q'] = {STORED, 0, 1},
    ['q'] = {PUT, 1, 0},
    ['r'] = {PUT, 4, 0},
    [0x94] = {PUT_NEXT, 0, 0},
    ['h'] = {GET, 1, 0},
    ['j'] = {GET, 4, 0},
};

static omni_status damaged(const machine *self, const char *why)
{
    return om_fail(self->error, OMNI_ERROR_FORMAT, "its pickle %s, at byte %" PRIu64, why, self->at);
}

static omni_status skip(machine *self, uint64_t bytes)
{
    if (bytes > self->end - self->at)
        return damaged(self, "is cut off");
    self->at += bytes;
    return OMNI_OK;
}

/* `bytes` is at most WINDOW. */
static omni_status take(machine *self, void *out, size_t bytes)
{
    uint64_t start = self->at;
    OM_TRY(skip(self, bytes));
    if (self->at > self->window_end) {
        self->window_start = start;
        self->window_end = start + OM_MIN(WINDOW, self->end - start);
        OM_TRY(om_file_read(self->file, start, self->window, self->window_end - start, self->error));
    }
    memcpy(out, self->window + (start - self->window_start), bytes);
    return OMNI_OK;
}

static omni_status add_index(machine *self, indexes *list, uint32_t index)
{
    if (!om_reserve(&list->items, &list->capacity, list->count + 1, sizeof index))
        return om_no_memory(self->error);
    list->items[list->count++] = index;
    return OMNI_OK;
}

static omni_status push(machine *self, om_pickle_value value)
{
    om_pickle *pickle = self->pickle;
    if (!om_reserve(&pickle->values, &pickle->value_capacity, pickle->value_count + 1, sizeof value))
        return om_no_memory(self->error);
    pickle->values[pickle->value_count] = value;
    return add_index(self, &self->stack, pickle->value_count++);
}

static omni_status push_integer(machine *self, int64_t integer)
{
    return push(self, (om_pickle_value){OM_PICKLE_INTEGER, .integer = integer});
}

static omni_status push_long(machine *self, size_t length)
{
    unsigned char bytes[256] = {0};
    OM_TRY(take(self, bytes, length));
    if (length && bytes[length - 1] & 0x80)
        memset(bytes + length, 0xff, sizeof bytes - length);
    int64_t integer;
    memcpy(&integer, bytes, sizeof integer);
    return push_integer(self, integer);
}

static omni_status push_text(machine *self, om_pickle_kind kind, const char *text, size_t length)
{
    om_bytes *all = &self->pickle->text;
    om_pickle_value value = {kind, .integer = (int64_t)all->length};
    om_bytes_add(all, text, length);
    om_bytes_add(all, "", 1);
    return all->failed ? om_no_memory(self->error) : push(self, value);
}

static omni_status push_skipped(machine *self, uint64_t bytes)
{
    OM_TRY(skip(self, bytes));
    return add_index(self, &self->stack, 0);
}

static omni_status read_text(machine *self, uint64_t length)
{
    char text[MAX_TEXT];
    if (length > sizeof text)
        return push_skipped(self, length);
    OM_TRY(take(self, text, length));
    return push_text(self, OM_PICKLE_TEXT, text, length);
}

/* The module and the name each end in a newline. */
static omni_status read_name(machine *self)
{
    char text[MAX_TEXT];
    for (size_t length = 0, lines = 0; length < sizeof text; length++) {
        OM_TRY(take(self, text + length, 1));
        if (text[length] != '\n')
            continue;
        if (lines++)
            return push_text(self, OM_PICKLE_NAME, text, length);
        text[length] = '.';
    }
    return damaged(self, "has an endless name");
}

static omni_status join_name(machine *self, uint32_t module, uint32_t name)
{
    char text[2 * MAX_TEXT + 2];
    char *end = stpcpy(text, om_pickle_text(self->pickle, module, OM_PICKLE_TEXT));
    *end++ = '.';
    end = stpcpy(end, om_pickle_text(self->pickle, name, OM_PICKLE_TEXT));
    return push_text(self, OM_PICKLE_NAME, text, (size_t)(end - text));
}

static omni_status add_items(machine *self, om_pickle_value *to, const uint32_t *items, size_t count)
{
    om_pickle *pickle = self->pickle;
    if (!om_reserve(&pickle->links, &pickle->link_capacity, pickle->link_count + count + 1,
                    sizeof *pickle->links))
        return om_no_memory(self->error);
    for (size_t i = 0; i < count; i++) {
        uint32_t link = ++pickle->link_count;
        pickle->links[link] = (om_pickle_link){items[i], 0};
        *(to->count++ ? &pickle->links[to->last].next : &to->first) = link;
        to->last = link;
    }
    return OMNI_OK;
}

/* Acts on the value at the top of the stack. */
static omni_status use_top(machine *self, action what, uint64_t key, const uint32_t *items,
                           size_t count)
{
    if (!self->stack.count)
        return damaged(self, "uses an empty stack");
    uint32_t top = self->stack.items[self->stack.count - 1];
    om_pickle_value *value = &self->pickle->values[top];
    if (what == APPEND)
        return value->kind == OM_PICKLE_LIST ? add_items(self, value, items, count) : OMNI_OK;
    if (what == SET_ITEMS) {
        if (count % 2 || (value->kind != OM_PICKLE_DICT && value->kind != OM_PICKLE_CALL))
            return damaged(self, "has a damaged dict");
        return add_items(self, value, items, count);
    }
    /* Python numbers its memo in order, from 0 or 1. */
    if (key > self->memo.count + 1)
        return damaged(self, "has a gap in its memo");
    while (self->memo.count <= key)
        OM_TRY(add_index(self, &self->memo, 0));
    self->memo.items[key] = top;
    return OMNI_OK;
}

/* `items` have left the stack, and the next push overwrites them. */
static omni_status act(machine *self, action what, uint64_t number, const uint32_t *items,
                       size_t count)
{
    om_pickle_value list = {.kind = OM_PICKLE_LIST};
    switch (what) {
    case INVALID:
        return damaged(self, "has an unknown instruction");
    case PROTOCOL:
        return number > MAX_PROTOCOL ? damaged(self, "has an unknown protocol") : OMNI_OK;
    case IGNORE:
    case STOP:
    case DISCARD:
        return OMNI_OK;
    case MARK:
        return add_index(self, &self->marks, self->stack.count);
    case OPAQUE:
        return push_skipped(self, 0);
    case OPAQUE_BYTES:
        return push_skipped(self, number);
    case UNSIGNED:
        return push_integer(self, (int64_t)number);
    case SIGNED:
        return push_integer(self, (int32_t)number);
    case LONG:
        return push_long(self, number);
    case TEXT:
        return read_text(self, number);
    case NAME:
        return read_name(self);
    case STACK_NAME:
        return join_name(self, items[0], items[1]);
    case LIST:
        OM_TRY(add_items(self, &list, items, count));
        return push(self, list);
    case DICT:
        return push(self, (om_pickle_value){.kind = OM_PICKLE_DICT});
    case CALL:
        return push(self, (om_pickle_value){OM_PICKLE_CALL, items[0], .arguments = items[1]});
    case STORED:
        return push(self, (om_pickle_value){OM_PICKLE_STORED, .arguments = items[0]});
    case GET:
        if (number >= self->memo.count)
            return damaged(self, "refers to a missing value");
        return add_index(self, &self->stack, self->memo.items[number]);
    case PUT_NEXT:
        return use_top(self, PUT, self->memo.count, NULL, 0);
    default:
        return use_top(self, what, number, items, count);
    }
}

static omni_status run(machine *self, uint32_t *root)
{
    /* Value 0, which also gives the stack its memory. */
    OM_TRY(push(self, (om_pickle_value){0}));
    self->stack.count = 0;
    while (self->pickle->steps++ < MAX_STEPS && self->pickle->text.length < MAX_ALL_TEXT) {
        uint8_t code;
        uint64_t number = 0;
        OM_TRY(take(self, &code, 1));
        struct opcode op = opcodes[code];
        OM_TRY(take(self, &number, op.width));
        size_t count = op.taken;
        if (count == TO_MARK && !self->marks.count)
            return damaged(self, "lacks a mark");
        if (count == TO_MARK)
            count = self->stack.count - self->marks.items[--self->marks.count];
        if (count > self->stack.count)
            return damaged(self, "uses an empty stack");
        self->stack.count -= count;
        const uint32_t *items = self->stack.items + self->stack.count;
        if (op.action == STOP) {
            *root = items[0];
            return OMNI_OK;
        }
        OM_TRY(act(self, op.action, number, items, count));
    }
    return om_fail(self->error, OMNI_ERROR_LIMIT,
                   "its pickle is past the limit of %d instructions or %d MiB of text", MAX_STEPS,
                   MAX_ALL_TEXT >> 20);
}

omni_status om_pickle_read(om_pickle *pickle, const om_file *file, uint64_t *offset, uint64_t end,
                           uint32_t *root, omni_error **error)
{
    machine self = {pickle, file, error, *offset, end, .window = om_alloc(WINDOW, 1)};
    omni_status status = self.window ? run(&self, root) : om_no_memory(error);
    *offset = self.at;
    om_free(self.window);
    om_free(self.stack.items);
    om_free(self.marks.items);
    om_free(self.memo.items);
    return status;
}

uint32_t om_pickle_item(const om_pickle *pickle, uint32_t value, size_t index)
{
    if (index >= pickle->values[value].count)
        return 0;
    uint32_t link = pickle->values[value].first;
    while (index--)
        link = pickle->links[link].next;
    return pickle->links[link].value;
}

const char *om_pickle_text(const om_pickle *pickle, uint32_t value, om_pickle_kind kind)
{
    return pickle->values[value].kind == kind ? pickle->text.data + pickle->values[value].integer
                                              : "";
}

void om_pickle_free(om_pickle *pickle)
{
    om_free(pickle->values);
    om_free(pickle->links);
    om_bytes_free(&pickle->text);
    *pickle = (om_pickle){0};
}
