/* What `auto` chooses, and what it leaves alone. */
#include "running.h"

#include <glob.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static bool pretend_node;

/* The loader's search for device nodes comes here. */
int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    __typeof__(glob) *real = (__typeof__(glob) *)dlsym(RTLD_NEXT, "glob64");
    return real(pretend_node && strncmp(pattern, "/dev/", 5) == 0 ? "/dev/null" : pattern, flags,
                on_error, found);
}

static bool chooses(const char *backend)
{
    running self = running_start(test_fixture("tiny-qwen3"), "backend=auto");
    bool chosen = strstr(running_description(&self), test_format("\"backend\": \"%s\"", backend));
    running_stop(&self);
    return chosen;
}

static bool is_loaded(const char *library)
{
    return dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
}

START_TEST(a_gpu_that_fits_and_else_the_cpu)
{
    pretend_node = spy.pretend_gpu = true;
    ck_assert(chooses(spy_backend));
    setenv("OMNI_GPU", "memory=100000000", 1);
    ck_assert(chooses("cpu"));
    ck_assert_int_eq(is_loaded("libOpenCL.so.1"), strcmp(spy_backend, "opencl") == 0);
}

START_TEST(never_a_software_device)
{
    pretend_node = true;
    ck_assert(chooses("cpu"));
    ck_assert(is_loaded(spy_loader));
}

typedef struct {
    long libraries, resident_pages, printed;
    void (*handlers[NSIG])(int);
} traces;

static int count_library(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)info, (void)size;
    ++*(long *)count;
    return 0;
}

/* What running a model leaves in a new process. */
static const traces *traces_of(const char *backend)
{
    traces *found =
        mmap(NULL, sizeof *found, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (!child) {
        FILE *output = tmpfile();
        dup2(fileno(output), STDERR_FILENO);
        dup2(fileno(output), STDOUT_FILENO);
        running self = running_start(test_fixture("tiny-qwen3"), test_format("backend=%s", backend));
        OK(running_append(&self, 3));
        dl_iterate_phdr(count_library, &found->libraries);
        char sizes[200] = "";
        FILE *memory = fopen("/proc/self/statm", "r");
        ck_assert(memory && fgets(sizes, sizeof sizes, memory));
        found->resident_pages = strtol(strchr(sizes, ' '), NULL, 10);
        for (int number = 1; number < NSIG; number++) {
            struct sigaction action = {0};
            sigaction(number, NULL, &action);
            found->handlers[number] = action.sa_handler;
        }
        fflush(NULL);
        found->printed = lseek(STDERR_FILENO, 0, SEEK_END);
        _exit(0);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    return found;
}

START_TEST(without_a_gpu_auto_leaves_what_cpu_leaves)
{
    enum { SLACK_PAGES = 256 };
    const traces *cpu = traces_of("cpu"), *automatic = traces_of("auto"),
                 *named = traces_of(spy_backend);
    ck_assert_int_eq(automatic->libraries, cpu->libraries);
    ck_assert_int_le(automatic->resident_pages, cpu->resident_pages + SLACK_PAGES);
    ck_assert_mem_eq(automatic->handlers, cpu->handlers, sizeof cpu->handlers);
    ck_assert_int_eq(automatic->printed + named->printed, 0);
    /* These measures would show a driver. */
    ck_assert_int_gt(named->libraries, cpu->libraries);
    ck_assert_int_gt(named->resident_pages, cpu->resident_pages + SLACK_PAGES);
}

void add_choice_tests(TCase *tests)
{
    glob_t nodes;
    bool has_gpu = !glob("/dev/{dri/renderD*,nvidia[0-9]*,dxg,mali[0-9]*}", GLOB_BRACE, NULL, &nodes);
    globfree(&nodes);
    if (has_gpu) {
        puts("SKIP: the choices of auto are tested on machines without a GPU");
        return;
    }
    tcase_add_test(tests, a_gpu_that_fits_and_else_the_cpu);
    tcase_add_test(tests, never_a_software_device);
    tcase_add_test(tests, without_a_gpu_auto_leaves_what_cpu_leaves);
}
