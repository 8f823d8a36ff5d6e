#include "report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static struct {
    double started, next_draw; /* 0 while no work is under way */
    uint64_t first_done;
    bool drawn;
} bar;

void progress_clear(void)
{
    if (bar.drawn)
        fputs("\r\033[K", stderr);
    memset(&bar, 0, sizeof bar);
}

void progress(const char *label, uint64_t done, uint64_t total)
{
    enum { CELLS = 24 };
    const double delay = 0.2, interval = 0.1, now = seconds_now();
    if (done >= total) {
        progress_clear();
        return;
    }
    if (!bar.started) {
        bar.started = now;
        bar.next_draw = now + delay;
        bar.first_done = done;
    }
    if (now < bar.next_draw)
        return;
    bar.next_draw = now + interval;
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window))
        return;

    char cells[CELLS + 1] = {0}, left[32] = "";
    double share = (double)done / (double)total;
    memset(cells, '#', (size_t)(share * CELLS));
    if (done > bar.first_done)
        snprintf(left, sizeof left, ", %.0f s left",
                 (now - bar.started) * (double)(total - done) / (double)(done - bar.first_done));
    OWNED char *line = format("[%-*s] %2d%% %s%s", CELLS, cells, (int)(share * 100), label, left);
    /* A line that wrapped could not be drawn over. */
    fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, line);
    bar.drawn = true;
}

static int32_t on_progress(void *label, uint64_t done, uint64_t total)
{
    progress(label, done, total);
    return 0;
}

void progress_attach(omni_options *options, const char *label)
{
    progress_clear();
    omni_options_set_progress(options, label ? on_progress : NULL, (void *)label);
}

#define PRINT_LINE(prefix, pattern)           \
    do {                                      \
        va_list arguments;                    \
        va_start(arguments, pattern);         \
        progress_clear();                     \
        fputs(prefix, stderr);                \
        vfprintf(stderr, pattern, arguments); \
        fputc('\n', stderr);                  \
        va_end(arguments);                    \
    } while (0)

void note(const char *pattern, ...)
{
    PRINT_LINE("", pattern);
}

void complain(const char *pattern, ...)
{
    PRINT_LINE("omni: ", pattern);
}

/* _Exit, because the handles that are still alive need no teardown and are no leak. */
void die(const char *pattern, ...)
{
    fflush(stdout);
    PRINT_LINE("omni: ", pattern);
    _Exit(EXIT_FAILURE);
}

void die_errno(const char *subject)
{
    die("%s: %s", subject, strerror(errno));
}

void flush_results(void)
{
    if (!fflush(stdout) && !ferror(stdout))
        return;
    if (errno == EPIPE) /* the reader, such as `head`, has seen enough */
        _Exit(EXIT_FAILURE);
    die_errno("cannot write to stdout");
}

size_text human_size(uint64_t count)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)count;
    int unit = 0;
    for (; value >= 1000; unit++)
        value /= 1000;
    size_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit > 0, value, units[unit]);
    return size;
}
