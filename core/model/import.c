/* Threads claim chunks of rows. A chunk is read, checked, converted and handed to the backend while
 * it is still in the thread's cache, so memory sees each weight once. */
#include "model/import.h"

#include "api/options.h"
#include "quant/floats.h"
#include "quant/quantise.h"

#include <math.h>

enum {
    CHUNK_ELEMENTS = 64 << 10,
    TRANSPOSED_ROWS = 1024,
    STRIP_COLUMNS = 16,
    BYTES_PER_THREAD = 32 << 10
};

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
    void *data;
    size_t capacity;
} scratch;

typedef struct {
    import *job;
    omni_thread *thread;
    bool is_caller;
    scratch raw, strip, floats, codes, scales, subs;
    omni_status status;
    omni_error *error;
} worker;

static bool reserve(scratch *buffer, size_t bytes)
{
    return om_reserve(&buffer->data, &buffer->capacity, bytes, 1);
}

/* Reads `count` runs of `bytes`, which start `stride` bytes apart. */
static omni_status read_runs(const om_file *file, uint64_t offset, uint64_t stride, size_t count,
                             size_t bytes, char *out, omni_error **error)
{
    if (stride == bytes)
        return om_file_read(file, offset, out, count * bytes, error);
    for (size_t i = 0; i < count; i++)
        OM_TRY(om_file_read(file, offset + i * stride, out + i * bytes, bytes, error));
    return OMNI_OK;
}

/* Leaves the rows in `raw`, row-major and in the file's type. */
static omni_status read_rows(worker *self, const om_source *source, size_t first, size_t rows,
                             size_t columns)
{
    const om_file *file = &self->job->plan->checkpoint.files[source->tensor->file];
    const om_element_type *type = source->tensor->type;
    size_t size = type->bytes, row_bytes = om_element_bytes(type, columns);
    uint64_t offset = source->offset + om_element_bytes(type, first * source->row_stride);
    if (!reserve(&self->raw, rows * row_bytes))
        return om_no_memory(&self->error);
    if (source->column_stride == 1)
        return read_runs(file, offset, om_element_bytes(type, source->row_stride), rows, row_bytes,
                         self->raw.data, &self->error);
    if (!reserve(&self->strip, rows * STRIP_COLUMNS * size))
        return om_no_memory(&self->error);
    uint64_t stride = source->column_stride * size;
    for (size_t at = 0; at < columns; at += STRIP_COLUMNS) {
        size_t count = OM_MIN(STRIP_COLUMNS, columns - at);
        OM_TRY(read_runs(file, offset + at * stride, stride, count, rows * size, self->strip.data,
                         &self->error));
        om_floats_transpose(type->weight_type, self->strip.data, count, rows,
                            (char *)self->raw.data + at * size, columns);
    }
    return OMNI_OK;
}

/* Undoes om_tensor.interleaved for the `count` items of `bytes` in `raw`. False without memory. */
static bool separate_halves(worker *self, size_t run, size_t count, size_t bytes)
{
    if (!reserve(&self->strip, count * bytes))
        return false;
    scratch from = self->raw, to = self->strip;
    for (size_t i = 0; i < count; i++) {
        size_t within = i % run, place = i - within + within % 2 * (run / 2) + within / 2;
        memcpy((char *)to.data + place * bytes, (char *)from.data + i * bytes, bytes);
    }
    self->raw = to;
    self->strip = from;
    return true;
}

static omni_status not_finite(worker *self, const om_tensor *tensor)
{
    return om_fail(&self->error, OMNI_ERROR_NUMERIC, "%s: tensor %s holds NaN or infinity",
                   self->job->plan->checkpoint.files[tensor->file].path, tensor->name);
}

/* Points the chunk at the codes and scales of the `count` elements in `raw`. */
static omni_status unpack(worker *self, const om_tensor *tensor, size_t count,
                          omni_weight_chunk *chunk)
{
    const om_blocks *type = tensor->type->blocks;
    size_t blocks = count / type->elements, groups = count / type->format.group;
    if (!reserve(&self->codes, count) || !reserve(&self->scales, 2 * blocks * sizeof(uint16_t)) ||
        !reserve(&self->subs, 2 * groups))
        return om_no_memory(&self->error);
    uint16_t *scales = self->scales.data;
    int8_t *subs = self->subs.data;
    om_codes codes = {self->codes.data, scales, scales + blocks, subs, subs + groups};
    type->unpack(self->raw.data, blocks, codes);
    chunk->data = codes.codes;
    chunk->scales = codes.scales;
    chunk->mins = codes.mins;
    chunk->sub_scales = codes.sub_scales;
    chunk->sub_mins = codes.sub_mins;
    return om_blocks_finite(type, codes, blocks) ? OMNI_OK : not_finite(self, tensor);
}

/* Points the chunk at its floats in the weight's format. False without memory. */
static bool convert(worker *self, uint32_t type, const omni_weight_desc *weight,
                    omni_weight_chunk *chunk)
{
    if (weight->format.type == type)
        return true;
    bool quantise = weight->format.type == OMNI_CODES;
    size_t blocks = (weight->columns + OM_QUANT_BLOCK - 1) / OM_QUANT_BLOCK;
    size_t padded = quantise ? blocks * OM_QUANT_BLOCK : weight->columns;
    if (type != OMNI_F32 || padded != weight->columns) {
        if (!reserve(&self->floats, chunk->rows * padded * sizeof(float)))
            return false;
        om_floats_widen(type, chunk->data, chunk->rows, weight->columns, padded, self->floats.data);
        chunk->data = self->floats.data;
    }
    if (!quantise)
        return true;
    if (!reserve(&self->codes, chunk->rows * padded) ||
        !reserve(&self->scales, chunk->rows * blocks * sizeof(uint16_t)))
        return false;
    om_quantise(weight->format.bits, chunk->data, chunk->rows * blocks, self->codes.data,
                self->scales.data);
    chunk->data = self->codes.data;
    chunk->scales = self->scales.data;
    return true;
}

static omni_status take_floats(worker *self, const om_source *source, schedule *own,
                               omni_weight_chunk *chunk)
{
    const omni_weight_desc *weight = &self->job->model->weights[source->weight];
    uint32_t type = source->tensor->type->weight_type;
    float peak = om_floats_peak(type, self->raw.data, (size_t)chunk->rows * weight->columns);
    if (isinf(peak))
        return not_finite(self, source->tensor);
    for (float seen = own->peak; seen < peak;)
        if (atomic_compare_exchange_weak(&own->peak, &seen, peak))
            break;
    chunk->data = self->raw.data;
    if (!convert(self, type, weight, chunk))
        return om_no_memory(&self->error);
    for (size_t i = 0; source->addend && i < weight->columns; i++)
        ((float *)chunk->data)[i] += source->addend;
    return OMNI_OK;
}

static omni_status import_chunk(worker *self, size_t index, size_t number)
{
    import *job = self->job;
    const om_source *source = &job->plan->sources[index];
    const omni_weight_desc *weight = &job->model->weights[source->weight];
    schedule *own = &job->schedules[index];
    uint32_t first = (number - (index ? own[-1].end : 0)) * own->rows;
    uint32_t rows = OM_MIN(own->rows, weight->rows - first);
    size_t count = (size_t)rows * weight->columns;
    OM_TRY(read_rows(self, source, first, rows, weight->columns));
    const om_tensor *tensor = source->tensor;
    size_t item_bytes = om_element_bytes(tensor->type, weight->is_vector ? 1 : weight->columns);
    if (tensor->interleaved &&
        !separate_halves(self, tensor->interleaved, weight->is_vector ? count : rows, item_bytes))
        return om_no_memory(&self->error);
    omni_weight_chunk chunk = {source->matrix, first, .rows = rows};
    OM_TRY(tensor->type->blocks ? unpack(self, tensor, count, &chunk)
                                : take_floats(self, source, own, &chunk));
    omni_message why = {{0}};
    int32_t result = job->device->backend->weights_write(job->weights, source->weight, &chunk, &why);
    OM_TRY(om_device_check(job->device, result, &why, &self->error));
    job->done += om_element_bytes(tensor->type, count);
    return OMNI_OK;
}

static void work(void *argument)
{
    worker *self = argument;
    import *job = self->job;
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
    scratch *buffers[] = {&self->raw,   &self->strip,  &self->floats,
                          &self->codes, &self->scales, &self->subs};
    for (size_t i = 0; i < OM_COUNT(buffers); i++)
        om_free(buffers[i]->data);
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
import job = {plan, model, device, options, stop, .schedules = om_alloc(plan->count, sizeof(schedule)) };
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
