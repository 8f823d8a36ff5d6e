#include "args.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Every command accepts these, so that a script can pass the same ones to all. */
static const char common_keys[] = "backend threads weights chunk shortcuts";
static const flag common_flags[] = {
    {"verbose", 'v', NULL, "Show the library's log, such as why a plugin was passed over"},
    {"help", 'h', NULL, "Show this help"},
    {0},
};
/* For the commands that run a model. model_load reads these. */
static const flag running_flags[] = {
    {"lora", 0, "FILE", "Apply a LoRA adapter: a PEFT folder or an omni .pth file"},
    {0},
};

enum { FIRST_LONG = 256, HELP_INDENT = 30, HELP_WIDTH = 100 };

/* One spelling that the command accepts. */
typedef struct {
    char *name; /* without the leading dashes */
    char letter;
    const char *key;
    const flag *own;  /* either this, */
    json_object *row; /* or the library's description of the option */
    bool negated, listed;
} spelling;

typedef struct {
    spelling *items;
    size_t count;
} spellings;

/* Options whose flag takes a file. A value that holds a `sign` and names no file is the text itself.
 */
static const struct source {
    const char *key, *name, *sign;
} sources[] = {{"json_schema", "schema", "{"}, {"grammar", "grammar", "::="}};

static const struct source *source_of(const spelling *item)
{
    for (size_t i = 0; item->row && i < sizeof sources / sizeof *sources; i++)
        if (strcmp(item->key, sources[i].key) == 0)
            return &sources[i];
    return NULL;
}

static void add(spellings *all, spelling item)
{
    const char *name = item.listed && source_of(&item) ? source_of(&item)->name : item.key;
    item.name = format("%s%s", item.negated ? "no-" : "", name);
    for (char *at = item.name; (at = strchr(at, '_'));)
        *at = '-';
    all->items = must(reallocarray(all->items, all->count + 1, sizeof item));
    all->items[all->count++] = item;
}

static void add_own(spellings *all, const flag *flags)
{
    for (const flag *own = flags; own && own->name; own++)
        if (own->help)
            add(all, (spelling){.key = own->name, .letter = own->letter, .own = own, .listed = true});
}

static bool has_type(json_object *row, const char *type)
{
    return strcmp(member_text(row, "type"), type) == 0;
}

static spellings collect(const command *which, json_object *rows)
{
    spellings all = {0};
    add_own(&all, which->flags);
    if (has_word(which->options, "runtime") && which->model != NO_MODEL)
        add_own(&all, running_flags);
    add_own(&all, common_flags);
    for (size_t i = 0; i < json_object_array_length(rows); i++) {
        spelling item = {.row = json_object_array_get_idx(rows, i)};
        item.key = member_text(item.row, "key");
        item.listed = !has_word(which->except, item.key) &&
                      (has_word(which->options, member_text(item.row, "scope")) ||
                       has_word(which->options, item.key));
        if (!item.listed && !has_word(common_keys, item.key))
            continue;
        for (const flag *own = which->flags; own && own->name; own++)
            if (strcmp(own->name, item.key) == 0)
                item.letter = own->letter;
        add(&all, item);
        if (source_of(&item) && strcmp(source_of(&item)->name, item.key) != 0)
            add(&all, (spelling){.key = item.key, .row = item.row});
        if (has_type(item.row, "flag"))
            add(&all, (spelling){.key = item.key, .row = item.row, .negated = true});
    }
    return all;
}

/* What the help calls the value, or NULL for a switch. */
static const char *value_name(const spelling *item)
{
    if (item->own)
        return item->own->value;
    if (source_of(item))
        return "FILE|TEXT";
    static const char *const names[][2] = {
        {"flag", NULL}, {"int", "N"}, {"float", "X"}, {"ints", "N,..."}, {"biases", "ID:X,..."}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (has_type(item->row, names[i][0]))
            return names[i][1];
    return has_type(item->row, "choice") ? member_text(item->row, "choices") : "TEXT";
}

/* ---- Help ---- */

static void print_wrapped(int column, const char *text)
{
    for (int length; *text; text += length + (text[length] == ' ')) {
        length = (int)strcspn(text, " ");
        if (column + 1 + length > HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column +=
            printf("%*s%.*s", column < HELP_INDENT ? HELP_INDENT - column : 1, "", length, text);
    }
    putchar('\n');
}

static void print_help(const command *which, const spellings *all)
{
    printf("Usage: omni %s %s\n\n%s.\n", which->name, which->usage, which->summary);
    if (which->model == OPTIONAL_MODEL)
        puts("The default model is " DEFAULT_MODEL ".");
    const char *heading = "";
    for (const spelling *item = all->items; item < all->items + all->count; item++) {
        if (!item->listed)
            continue;
        const char *scope = item->own ? "command" : member_text(item->row, "scope");
        if (strcmp(scope, heading) != 0)
            printf("\n%c%s options%s:\n", *scope - 'a' + 'A', scope + 1,
                   strcmp(scope, "sampler") ? "" : " (a model may set its own defaults)");
        heading = scope;
        const char *value = value_name(item), *fallback = member_text(item->row, "default");
        int column = item->letter ? printf("  -%c, ", item->letter) : printf("      ");
        column +=
            printf("--%s%s %s", item->row && !value ? "[no-]" : "", item->name, value ? value : "");
        const char *help = item->own ? item->own->help : member_text(item->row, "help");
        OWNED char *text = fallback ? format("%s (default %s)", help, fallback) : format("%s", help);
        print_wrapped(column, text);
    }
}

/* ---- Parsing ---- */

static _Noreturn void suggest_help(const args *line)
{
    note("Try 'omni %s --help'.", line->command->name);
    _Exit(EXIT_USAGE);
}

void args_refuse(const args *line, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    fprintf(stderr, "omni %s: ", line->command->name);
    vfprintf(stderr, pattern, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    suggest_help(line);
}

static void take_flag(args *line, const spelling *item, const char *value)
{
    OWNED char *file = NULL;
    const struct source *source = source_of(item);
    if (value && source && (!strstr(value, source->sign) || access(value, F_OK) == 0)) {
        size_t length;
        file = read_file(value, &length);
        if (strlen(file) < length)
            args_refuse(line, "%s is not UTF-8 text", value);
        value = file + mark_length(file);
    }
    if (!value)
        value = item->negated ? "false" : "true";
    omni_error *error = NULL;
    if (item->row && omni_options_set(line->options, item->key, value, &error))
        args_refuse(line, "%s", omni_error_message(error));
    json_object_object_add(line->given, item->key, must(json_object_new_string(value)));
}

static void take_operand(args *line, const char *text)
{
    if (line->model || line->command->model == NO_MODEL)
        args_refuse(line, "unexpected argument \"%s\"", text);
    line->model = text;
}

static void scan(args *line, const spellings *all, int argc, char **argv)
{
    OWNED struct option *longs = must(calloc(all->count + 1, sizeof *longs));
    OWNED char *letters = must(calloc(all->count + 1, 2));
    char *end = stpcpy(letters, "-"); /* operands come in order, as code 1 */
    for (size_t i = 0; i < all->count; i++) {
        const spelling *item = &all->items[i];
        int argument = value_name(item)              ? required_argument
                       : item->row && !item->negated ? optional_argument
                                                     : no_argument;
        longs[i] = (struct option){item->name, argument, NULL, FIRST_LONG + (int)i};
        if (item->letter)
            *end++ = item->letter;
        if (item->letter && argument == required_argument)
            *end++ = ':';
    }
    for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;) {
        if (code == '?')
            suggest_help(line);
        if (code == 1)
            take_operand(line, optarg);
        for (size_t i = 0; i < all->count; i++)
            if (code == longs[i].val || code == all->items[i].letter)
                take_flag(line, &all->items[i], optarg);
    }
    for (; optind < argc; optind++)
        take_operand(line, argv[optind]);
}

static void on_log(void *user, const char *message)
{
    (void)user;
    note("%s", message);
}

args args_parse(const command *which, int argc, char **argv)
{
    args line = {.command = which, .given = must(json_object_new_object())};
    omni_buffer *description;
    CHECK(omni_options_create(&line.options, &error));
    CHECK(omni_options_describe(&description, &error));
    json_object *rows = take_json(description);
    spellings all = collect(which, rows);

    static char program[32]; /* for getopt's messages */
    snprintf(program, sizeof program, "omni %s", which->name);
    argv[0] = program;
    scan(&line, &all, argc, argv);
    if (args_text(&line, "help")) {
        print_help(which, &all);
        flush_results();
        _Exit(EXIT_SUCCESS);
    }
    if (!line.model && which->model == REQUIRED_MODEL)
        args_refuse(&line, "name a model: a folder, a file or owner/name");
    if (!line.model)
        line.model = DEFAULT_MODEL;
    if (args_text(&line, "verbose"))
        omni_options_set_log(line.options, on_log, NULL);

    for (size_t i = 0; i < all.count; i++)
        free(all.items[i].name);
    free(all.items);
    json_object_put(rows);
    return line;
}

void args_free(args *line)
{
    omni_options_release(line->options);
    json_object_put(line->given);
}

const char *args_text(const args *line, const char *name)
{
    return member_text(line->given, name);
}

int64_t args_int(const args *line, const char *name, int64_t fallback, int64_t min, int64_t max)
{
    const char *text = args_text(line, name);
    if (!text)
        return fallback;
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || errno || value < min || value > max)
        args_refuse(line, "--%s takes an integer from %" PRId64 " to %" PRId64 ", not \"%s\"", name,
                    min, max, text);
    return value;
}

char *args_input(const args *line, size_t *length)
{
    const char *prompt = args_text(line, "prompt"), *file = args_text(line, "file");
    if (prompt && file)
        args_refuse(line, "give -p or -f, not both");
    if (prompt) {
        *length = strlen(prompt);
        return format("%s", prompt);
    }
    if (!file && isatty(STDIN_FILENO))
        args_refuse(line, "give the text with -p TEXT, with -f FILE or on stdin");
    return read_file(file ? file : "-", length);
}
