/* Prints docs/options.md from the library's table of options. */
#include <json.h>
#include <omni/omni.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *field(json_object *row, const char *name)
{
    return json_object_get_string(json_object_object_get(row, name));
}

static void print_row(json_object *row)
{
    printf("| `%s` | %s | ", field(row, "key"), field(row, "type"));
    for (const char *at = field(row, "choices"); at && *at; at++)
        *at == '|' ? fputs(", ", stdout) : putchar(*at);
    if (field(row, "min") && json_object_get_double(json_object_object_get(row, "min")) > INT32_MIN)
        printf("%s to %s", field(row, "min"), field(row, "max"));
    printf(" | %s | %s |\n", field(row, "default") ? field(row, "default") : "", field(row, "help"));
}

int main(void)
{
    omni_buffer *text;
    if (omni_options_describe(&text, NULL))
        return EXIT_FAILURE;
    json_object *rows = json_tokener_parse(omni_buffer_data(text));
    omni_buffer_release(text);
    if (!rows)
        return EXIT_FAILURE;

    puts("# Options\n\n"
         "<!-- Made from core/api/options.def by `ninja -C build update-options-page`. -->\n\n"
         "Set an option with `omni_options_set(options, \"top_k\", \"40\", &error)`, or give the\n"
         "[command](command.md) `--top-k 40`. Each function in `omni.h` names the scopes that it\n"
         "reads and passes over the rest. A flag is `true` or `false`, and `ints` are separated by\n"
         "commas. A model's `generation_config.json` overrides the defaults for sampling and for\n"
         "`max_tokens`, and the caller overrides both.");
    const char *scope = "";
    for (size_t i = 0; i < json_object_array_length(rows); i++) {
        json_object *row = json_object_array_get_idx(rows, i);
        if (strcmp(scope, field(row, "scope")) != 0) {
            scope = field(row, "scope");
            printf("\n## Scope `%s`\n\n| Key | Type | Values | Default | Meaning |\n"
                   "| --- | --- | --- | --- | --- |\n",
                   scope);
        }
        print_row(row);
    }
    json_object_put(rows);
    return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
