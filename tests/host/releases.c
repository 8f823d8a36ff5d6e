/* Handles are released in any order and on any thread, and those that are left go on working. */
#include "generate/harness.h"

#include <pthread.h>

/* Those before PARENTS keep one another alive. */
enum {
    RUNTIME,
    MODEL,
    ADAPTER,
    CACHE,
    SESSION,
    GENERATOR,
    PARENTS,
    OPTIONS = PARENTS,
    SAMPLER,
    DECODER,
    KINDS
};

typedef struct {
    omni_runtime *runtime;
    omni_model *model;
    omni_adapter *adapter;
    omni_cache *cache;
    omni_session *session;
    omni_generator *generator;
    omni_options *options;
    omni_sampler *sampler;
    omni_decoder *decoder;
} handles;

static const int32_t token = 'a';
static const char *folder, *lora;

static handles open_all(const char *threads)
{
    handles h = {0};
    const char *const pairs[][2] = {{"backend", "cpu"},
                                    {"threads", threads},
                                    {"context", "64"},
                                    {"seed", "1"},
                                    {"regex", "a{40}"}};
    omni_status status = omni_options_create(&h.options, NULL);
    for (size_t i = 0; i < OM_COUNT(pairs); i++)
        status |= omni_options_set(h.options, pairs[i][0], pairs[i][1], NULL);
    status |= omni_runtime_create(h.options, &h.runtime, NULL);
    status |= omni_model_load(h.runtime, folder, h.options, &h.model, NULL);
    status |= omni_adapter_load(h.model, lora, h.options, &h.adapter, NULL);
    omni_options_set_adapter(h.options, h.adapter);
    status |= omni_cache_create(h.model, h.options, &h.cache, NULL);
    status |= omni_session_create(h.cache, h.options, &h.session, NULL);
    status |= omni_sampler_create(h.model, h.options, &h.sampler, NULL);
    status |= omni_decoder_create(omni_model_tokenizer(h.model), NULL, 0, NULL, &h.decoder, NULL);
    status |= omni_generator_create(h.model, h.options, &h.generator, NULL);
    status |= omni_generator_submit(h.generator, &token, 1, h.options, NULL, NULL);
    ck_assert_int_eq(status, OMNI_OK);
    return h;
}

static void release(const handles *h, int kind)
{
    // clang-format off
    switch (kind) {
    case RUNTIME: omni_runtime_release(h->runtime); break;
    case MODEL: omni_model_release(h->model); break;
    case ADAPTER: omni_adapter_release(h->adapter); break;
    case CACHE: omni_cache_release(h->cache); break;
    case SESSION: omni_session_release(h->session); break;
    case GENERATOR: omni_generator_release(h->generator); break;
    case OPTIONS: omni_options_release(h->options); break;
    case SAMPLER: omni_sampler_release(h->sampler); break;
    default: omni_decoder_release(h->decoder);
    }
    // clang-format on
}

static bool works(const handles *h, int kind)
{
    static const float flat[VOCABULARY];
    const omni_event *event;
    const char *text;
    size_t length;
    int32_t chosen;
    switch (kind) {
    case MODEL:
        return omni_model_vocab_size(h->model) == VOCABULARY;
    case CACHE:
        return !omni_cache_append(h->cache, NULL, NULL, 0, NULL, NULL, NULL);
    case SESSION:
        return !omni_session_append(h->session, &token, 1, NULL, NULL);
    case GENERATOR:
        return !omni_generator_next(h->generator, &event, NULL) && event;
    case SAMPLER:
        return !omni_sampler_sample(h->sampler, flat, VOCABULARY, NULL, 0, 0, &chosen, NULL) &&
               chosen == token;
    case DECODER:
        return !omni_decoder_push(h->decoder, token, &text, &length, NULL) && *text == token;
    default:
        return true;
    }
}

/* Every order of the parents, with the others at random places. Each works just before its release.
 */
START_TEST(every_order)
{
    uint64_t state = 1;
    long held = test_live_count();
    for (int number = 0; number < 720; number++) {
        int order[KINDS];
        for (int kind = 0, rest = number; kind < KINDS; rest /= ++kind) {
            int place = (kind < PARENTS ? rest : (int)(test_random(&state) >> 1)) % (kind + 1);
            for (int i = kind; i > place; i--)
                order[i] = order[i - 1];
            order[place] = kind;
        }
        handles h = open_all("1");
        for (int i = 0; i < KINDS; i++) {
            if (!works(&h, order[i]))
                ck_abort_msg("order %d: handle %d has failed", number, order[i]);
            release(&h, order[i]);
        }
        ck_assert_int_eq(test_live_count(), held);
    }
}

typedef struct {
    const handles *all;
    int kind;
    bool worked;
    pthread_t thread;
} owner;

static void *use_and_release(void *argument)
{
    owner *self = argument;
    /* A cache and its session have one caller at a time, but for releases. */
    self->worked = self->kind == CACHE || works(self->all, self->kind);
    release(self->all, self->kind);
    return NULL;
}

START_TEST(each_on_a_thread_of_its_own)
{
    long held = test_live_count();
    for (int turn = 0; turn < 2 * KINDS; turn++) {
        handles h = open_all("2");
        owner owners[KINDS];
        for (int i = 0; i < KINDS; i++) {
            owners[i] = (owner){&h, .kind = (i + turn) % KINDS};
            if (pthread_create(&owners[i].thread, NULL, use_and_release, &owners[i]))
                ck_abort();
        }
        for (int i = 0; i < KINDS; i++)
            ck_assert(!pthread_join(owners[i].thread, NULL) && owners[i].worked);
        ck_assert_int_eq(test_live_count(), held);
    }
}

static void find_files(void)
{
    folder = chat_folder();
    lora = test_fixture("omni-dense/lora.pth");
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, find_files, NULL);
    tcase_add_test(tests, every_order);
    tcase_add_test(tests, each_on_a_thread_of_its_own);
}
