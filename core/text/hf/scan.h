/* A cursor over JSON text. The vocabulary and merges are nearly all of tokenizer.json, and building
 * json-c objects for them would take most of the time that loading a small model does. */
#ifndef OM_TEXT_HF_SCAN_H
#define OM_TEXT_HF_SCAN_H

#include "base/base.h"

/* The text ends in NUL. After a fault `bad` stays set, `at` stays there and no call takes anything.
 */
typedef struct om_scan {
    const char *at, *end;
    bool bad;
} om_scan;

/* Takes `wanted` if it comes next, after any white space. */
bool om_scan_take(om_scan *scan, char wanted);
void om_scan_expect(om_scan *scan, char wanted);
/* Moves to element `index` of the array or object with these `brackets`. False at its end. */
bool om_scan_next(om_scan *scan, const char brackets[2], size_t index);
/* Appends a string's bytes. */
void om_scan_string(om_scan *scan, om_bytes *out);
/* A whole number of no sign and at most 18 digits. */
int64_t om_scan_number(om_scan *scan);
/* Passes over one value without checking it, and gives about how many elements it has. */
size_t om_scan_skip(om_scan *scan);

#endif
