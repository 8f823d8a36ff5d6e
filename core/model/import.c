/* Threads claim chunks of rows. A chunk is read, checked, converted and handed to the backend while
 * it is still in the thread's cache, so memory sees each weight once. */
#include "model/import.h"

#include "api/options.h"
#include "model/chunk.h"
#include "quant/quantise.h"

enum { CHUNK_ELEMENTS = 64 << 10, TRANSPOSED_ROWS = 1024, BYTES_PER_THREAD = 32 << 10 };

typedef struct {
    uint32_t rows;       /* in each of the source's chunks */
    size_t end;          /* one past the number of its last chunk */
    _Atomic(float) peak; /* its greatest magnitude so far */
} schedule;

typedef struct {
    const om_plan *plan;
    const om_description *model;
    const om_device *device;
    const omni_options *options;
    atomic_bool *stop;
    void *weights;
    schedule *schedules; /* by source */
    size_t threads;
    uint64_t total; /* bytes */
    _Atomic(uint64_t) done;
    atomic_size_t next;
} import;

typedef struct {
    import *job;
    omni_thread *thread;
    bool is_caller;
    om_chunk_reader reader;
    omni_status status;
    omni_error *error;
} worker;

static omni_status import_chunk(worker *self, size_t index, size_t number)
{
    import *job = self->job;
    const om_source *source = &job->plan->sources[index];
    const omni_weight_desc *weight = &job->model->weights[source->weight];
    schedule *own = &job->schedules[index];
    uint32_t first = (number - (index ? own[-1].end : 0)) * own->rows;
    omni_weight_chunk chunk = {source->matrix, first,
                               .rows = OM_MIN(own->rows, weight->rows - first)};
    OM_TRY(om_chunk_read(&self->reader, source, weight, &chunk));
    for (float seen = own->peak; seen < self->reader.peak;)
        if (atomic_compare_exchange_weak(&own->peak, &seen, self->reader.peak))
            break;
    omni_message why = {{0}};
    int32_t result = job->device->backend->weights_write(job->weights, source->weight, &chunk, &why);
    OM_TRY(om_device_check(job->device, result, &why, &self->error));
    job->done += om_element_bytes(source->tensor->type, (size_t)chunk.rows * weight->columns);
    return OMNI_OK;
}

static void work(void *argument)
{
    worker *self = argument;
    import *job = self->job;
    self->reader = (om_chunk_reader){job->plan->checkpoint.files, .error = &self->error};
    for (size_t index = 0; !*job->stop;) {
        size_t number = job->next++;
        while (index < job->plan->count && number >= job->schedules[index].end)
            index++;
        if (index == job->plan->count)
            break;
        if (self->is_caller)
            self->status = om_progress(job->options, job->done, job->total, &self->error);
        if (!self->status)
            self->status = import_chunk(self, index, number);
        if (self->status)
            *job->stop = true;
    }
    om_chunk_reader_free(&self->reader);
}

/* A transposed matrix takes a read for each column of a chunk. So its chunks are taller, as far as
 * all threads' chunks together stay within a sixteenth of the file. Interleaved rows stay together.
 */
static uint32_t chunk_rows(const import *job, const om_source *source, uint32_t columns)
{
    uint64_t rows = CHUNK_ELEMENTS / columns;
    if (source->column_stride != 1) {
        uint64_t affordable = job->total / 16 / job->threads / columns / source->tensor->type->bytes;
        rows = OM_MAX(rows, OM_MIN(affordable, TRANSPOSED_ROWS));
    }
    uint32_t step = OMNI_CHUNK_ROWS;
    while (source->tensor->interleaved && step % source->tensor->interleaved)
        step += OMNI_CHUNK_ROWS;
    return OM_MAX(rows / step, 1) * step;
}

static void make_schedules(import *job)
{
    const om_source *sources = job->plan->sources;
    for (size_t i = 0; i < job->plan->count; i++) {
        const omni_weight_desc *weight = &job->model->weights[sources[i].weight];
        job->total +=
            om_element_bytes(sources[i].tensor->type, (uint64_t)weight->rows * weight->columns);
    }
    job->threads = OM_MIN(job->device->info.threads, job->total / BYTES_PER_THREAD);
    job->threads = OM_MAX(job->threads, 1);
    for (size_t i = 0, end = 0; i < job->plan->count; i++) {
        const omni_weight_desc *weight = &job->model->weights[sources[i].weight];
        uint32_t rows = chunk_rows(job, &sources[i], weight->columns);
        end += (weight->rows + rows - 1) / rows;
        job->schedules[i] = (schedule){rows, end, 0};
    }
}

/* A thread that cannot be started leaves its share to the others. */
static omni_status run(import *job, omni_error **error)
{
    size_t count = job->threads;
    worker *workers = om_alloc(count, sizeof *workers);
    if (!workers)
        return om_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        workers[i] = (worker){.job = job, .is_caller = i == 0};
        if (i)
            workers[i].thread = om_thread_start(work, &workers[i]);
    }
    work(&workers[0]);
    omni_status status = OMNI_OK;
    for (worker *each = workers; each < workers + count; each++) {
        if (each->thread)
            om_thread_join(each->thread);
        if (each->status && !status && error)
            *error = each->error;
        else
            omni_error_release(each->error);
        status = status ? status : each->status;
    }
    om_free(workers);
    return status;
}

/* The first source from `index` on that f16 scales cannot serve, or the number of sources. One that
 * came as codes has a peak of 0. */
static size_t next_unfit(const import *job, size_t index)
{
    for (; index < job->plan->count; index++) {
        const omni_format *format = &job->model->weights[job->plan->sources[index].weight].format;
        if (format->type == OMNI_CODES && !om_quant_fits(format->bits, job->schedules[index].peak))
            break;
    }
    return index;
}

static omni_status write_all(import *job, omni_error **error)
{
    omni_message why = {{0}};
    void *weights = NULL;
    int32_t result = job->device->backend->weights_create(job->device->handle, job->model->weights,
                                                          job->model->weight_count, &weights, &why);
    OM_TRY(om_device_check(job->device, result, &why, error));
    job->weights = weights;
    make_schedules(job);
    OM_TRY(om_progress(job->options, 0, job->total, error));
    return run(job, error);
}

omni_status om_import(const om_plan *plan, om_description *model, const om_device *device,
                      const omni_options *options, atomic_bool *stop, void **weights,
                      omni_error **error)
{
    schedule *schedules = om_alloc(plan->count, sizeof *schedules);
import job = {plan, model, device, options, stop, .schedules = schedules };
    if (!job.schedules)
        return om_no_memory(error);
    omni_status status = write_all(&job, error);
    /* Formats are fixed before any value is seen, so this rare case starts again. */
    if (!status && next_unfit(&job, 0) < plan->count) {
        device->backend->weights_destroy(job.weights);
        for (size_t i = 0; (i = next_unfit(&job, i)) < plan->count; i++)
            model->weights[plan->sources[i].weight].format =
                (omni_format){.type = plan->sources[i].tensor->type->weight_type};
        job = (import){plan, model, device, options, stop, .schedules = job.schedules};
        status = write_all(&job, error);
    }
    *weights = job.weights;
    om_free(job.schedules);
    return status || *stop ? status : om_progress(options, job.total, job.total, error);
}
