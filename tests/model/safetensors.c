/* Headers at the edges of the format. Each verdict is that of the safetensors package, 0.8. */
#include "folders.h"

#define ENTRY(dtype, shape, start, end) \
    "{'dtype':'" dtype "','shape':[" shape "],'data_offsets':[" #start "," #end "]}"
#define BYTE "'a':" ENTRY("U8", "1", 0, 1)

static const struct {
    const char *header;
    size_t bytes;
    const char *refusal;
} cases[] = {
    {"{" BYTE "}   ", 1, NULL},
    {"{'a':" ENTRY("F32", "", 0, 4) "}", 4, NULL},
    {"{" BYTE ",'b':" ENTRY("F32", "3,0", 0, 0) "}", 1, NULL},
    {"{'b':" ENTRY("F16", "1", 1, 3) "," BYTE "}", 3, NULL},
    {"{'a':" ENTRY("F4", "3,2", 0, 3) "}", 3, NULL},
    {"{'a':" ENTRY("F6_E3M2", "4", 0, 3) "}", 3, NULL},
    {"{'a':" ENTRY("F8_E4M3FNUZ", "2", 0, 2) "}", 2, NULL},
    {"{'__metadata__':null," BYTE "}", 1, NULL},
    {"{'__metadata__':{'format':'pt'}," BYTE "}", 1, NULL},
    {"{'__metadata__':{'step':1}," BYTE "}", 1, "not an object of strings"},
    {"{'__metadata__':[]," BYTE "}", 1, "not an object of strings"},
    {"{'__metadata__':{'\xff':''}," BYTE "}", 1, "not valid UTF-8"},
    {"{'a':" ENTRY("F4", "3", 0, 1) "}", 1, "do not match"},
    {"{'a':" ENTRY("U8", "-1", 0, 1) "}", 1, "invalid shape"},
    {"{'a':" ENTRY("U8", "1.0", 0, 1) "}", 1, "invalid shape"},
    {"{'a':" ENTRY("U8", "1", 1, 2) "}", 2, "follows a gap"},
    {"{" BYTE ",'b':" ENTRY("U8", "1", 0, 1) "}", 1, "overlaps"},
    {"{" BYTE "}", 2, "1 bytes follow"},
    {"{" BYTE ",}", 1, "invalid JSON"},
    {"{}", 1, "1 bytes follow"},
};

START_TEST(the_reference_agrees)
{
    const char *folder = test_folder(), *refusal = cases[_i].refusal;
    folder_write_tensors(folder, "a.safetensors", cases[_i].header, NULL, cases[_i].bytes);
    om_checkpoint checkpoint = {0};
    FAILS(om_checkpoint_open(folder, "a.safetensors", &checkpoint, &test_error),
          refusal ? OMNI_ERROR_FORMAT : OMNI_OK, refusal ? refusal : "");
    om_checkpoint_close(&checkpoint);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_reference_agrees, 0, OM_COUNT(cases));
}
