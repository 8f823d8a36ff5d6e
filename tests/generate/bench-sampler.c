/* Prints the median time to sample a token, at a vocabulary of 150,000 after 2,000 tokens. */
#include <omni/omni.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SIZE = 150000, HISTORY = 2000, RUNS = 301 };

static const char *const settings[][7] = {
    {"temperature", "0"},
    {"top_k", "50", "top_p", "0.85"},
    {"top_k", "50", "top_p", "0.85", "repetition_penalty", "1.1"},
    {"top_k", "50", "top_p", "0.85", "logprobs", "5"},
    {"top_k", "0", "top_p", "0.9"},
    {"top_k", "0", "top_p", "1"},
};
static float logits[SIZE];
static int32_t tokens[HISTORY + RUNS];

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int rising(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static omni_status measure(const char *const *setting, omni_error **error)
{
    omni_options *options = NULL;
    omni_sampler *sampler = NULL;
    omni_status status = omni_options_create(&options, error);
    for (const char *const *at = setting; !status && *at; at += 2)
        status = omni_options_set(options, at[0], at[1], error);
    if (!status)
        status = omni_sampler_create(NULL, options, &sampler, error);
    double times[RUNS];
    for (size_t run = 0, count = HISTORY; !status && run < RUNS; run++, count++) {
        double start = microseconds();
        status = omni_sampler_sample(sampler, logits, SIZE, tokens, count, 0, tokens + count, error);
        times[run] = microseconds() - start;
    }
    if (!status) {
        qsort(times, RUNS, sizeof *times, rising);
        printf("%7.1f us ", times[RUNS / 2]);
        for (const char *const *at = setting; *at; at += 2)
            printf(" %s=%s", at[0], at[1]);
        putchar('\n');
    }
    omni_sampler_release(sampler);
    omni_options_release(options);
    return status;
}

int main(void)
{
    /* Zipf's law, with the ranks scattered over the ids. */
    for (int64_t rank = 0; rank < SIZE; rank++)
        logits[rank * 92707 % SIZE] = 15 - 1.2F * logf((float)rank + 1);
    for (int32_t i = 0; i < HISTORY; i++)
        tokens[i] = i * 92707 % SIZE;
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        omni_error *error = NULL;
        if (measure(settings[i], &error)) {
            fprintf(stderr, "%s\n", omni_error_message(error));
            omni_error_release(error);
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
