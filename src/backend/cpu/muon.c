/* Small matrices go to one thread each, and the whole team shares each large one. Which threads
 * work on a matrix changes none of its sums. */
#include "backend/cpu/muon.h"

enum {
    /* Up to this size, the matrices of one iteration stay in a core's own cache. */
    MOST_FLOATS_ALONE = 1 << 17,
};

/* One thread's part in the work on one matrix, whose shorter side is N. */
typedef struct {
    const CpuKernels *kernels;
    HiddenMatrix matrix;
    Share share;
    float *scratch;    /* the thread's own */
    float *current;    /* (rows, columns) */
    float *next;       /* (rows, columns) */
    float *gram;       /* (N, N) */
    float *polynomial; /* (N, N) */
} Iteration;

static bool is_small(HiddenMatrix matrix)
{
    return hidden_matrix_size(matrix) <= MOST_FLOATS_ALONE;
}

static int64_t padded_size(HiddenMatrix matrix)
{
    return round_up(hidden_matrix_size(matrix), PARAMETER_ALIGNMENT);
}

static int64_t padded_square(HiddenMatrix matrix)
{
    int64_t order = hidden_matrix_order(matrix);
    return round_up(order * order, PARAMETER_ALIGNMENT);
}

/* What an iteration on any of the small matrices needs, or on any of the large ones. */
static size_t most_floats(const UpdateLayout *layout, bool of_small)
{
    int64_t most = 0;
    for (int i = 0; i < layout->matrix_count; i++) {
        HiddenMatrix matrix = layout->matrices[i];
        if (is_small(matrix) == of_small) {
            most = larger(most, 2 * (padded_size(matrix) + padded_square(matrix)));
        }
    }
    return (size_t)most;
}

static size_t floats_of_thread(const CpuKernels *kernels, const UpdateLayout *layout)
{
    return kernels->matrix->scratch_floats + most_floats(layout, true);
}

size_t muon_workspace_bytes(const CpuKernels *kernels, const UpdateLayout *layout, int threads)
{
    size_t floats =
        (size_t)threads * floats_of_thread(kernels, layout) + most_floats(layout, false);
    return floats * sizeof(float);
}

static void await_partners(const Iteration *work)
{
    if (work->share.count > 1) {
#pragma omp barrier
    }
}

static void multiply(const Iteration *work, MatrixProduct product)
{
    work->kernels->matrix->multiply(&product, work->share, work->scratch);
    await_partners(work);
}

static void add_scaled(const Iteration *work, Scaled a, Scaled b, float *sum)
{
    Range mine = share_of(work->share, hidden_matrix_size(work->matrix), PARAMETER_ALIGNMENT);
    work->kernels->optimizer->add_scaled(a, b, sum, mine);
    await_partners(work);
}

static double norm_of(const CpuKernels *kernels, const float *values, int64_t count)
{
    int64_t whole = count - count % PARAMETER_ALIGNMENT;
    double squares = kernels->optimizer->sum_of_squares(values, (Range){0, whole});
    for (int64_t i = whole; i < count; i++) {
        squares += (double)values[i] * values[i];
    }
    return sqrt(squares);
}

static void make_polynomial(const Iteration *work)
{
    int64_t order = hidden_matrix_order(work->matrix);
    Matrix gram = {work->gram, order, 1};
    multiply(work, (MatrixProduct){order, order, order, gram, gram, .c = work->polynomial});

    Range rows = share_of(work->share, order, 1);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        work->kernels->optimizer->add_scaled((Scaled){work->gram, (float)MUON_CUBIC},
                                             (Scaled){work->polynomial, (float)MUON_QUINTIC},
                                             work->polynomial,
                                             (Range){row * order, (row + 1) * order});
        work->polynomial[row * order + row] += (float)MUON_LINEAR;
    }
    await_partners(work);
}

/* A tall matrix has its factors the other way round, which spares transposing it. */
static void iterate(Iteration *work)
{
    int64_t rows = work->matrix.rows;
    int64_t columns = work->matrix.columns;
    int64_t order = hidden_matrix_order(work->matrix);
    bool is_tall = rows > columns;
    Matrix current = {work->current, columns, 1};
    Matrix transposed = {work->current, 1, columns};
    Matrix polynomial = {work->polynomial, order, 1};

    multiply(work,
             (MatrixProduct){order, order, larger(rows, columns), is_tall ? transposed : current,
                             is_tall ? current : transposed, .c = work->gram});
    make_polynomial(work);
    multiply(work, (MatrixProduct){rows, columns, order, is_tall ? current : polynomial,
                                   is_tall ? polynomial : current, .c = work->next});

    float *spare = work->current;
    work->current = work->next;
    work->next = spare;
}

static void move_matrix(const Step *step, HiddenMatrix matrix, Share share, float *scratch,
                        float *memory)
{
    Iteration work = {step->kernels, matrix, share, scratch, .current = memory};
    work.next = work.current + padded_size(matrix);
    work.gram = work.next + padded_size(matrix);
    work.polynomial = work.gram + padded_square(matrix);

    float *values = (float *)step->state[STATE_PARAMETERS].data + matrix.offset;
    const float *direction = (const float *)step->state[STATE_OPTIMIZER].data +
                             step->program->model->store.trainable_floats + matrix.offset;
    float norm = (float)norm_of(step->kernels, direction, hidden_matrix_size(matrix));
    add_scaled(&work, (Scaled){direction, muon_normaliser(norm)}, (Scaled){direction, 0},
               work.current);
    for (int i = 0; i < MUON_STEPS; i++) {
        iterate(&work);
    }
    float rate = step->inputs->update.rate * (float)muon_rate_factor(matrix);
    add_scaled(&work, (Scaled){values, 1}, (Scaled){work.current, -rate}, values);
}

void muon_move_matrices(const Step *step, const UpdateLayout *layout, Share share, float *workspace)
{
    size_t own_floats = floats_of_thread(step->kernels, layout);
    float *scratch = workspace + (size_t)share.index * own_floats;
    float *own = scratch + step->kernels->matrix->scratch_floats;
    float *shared = workspace + (size_t)share.count * own_floats;

    for (int i = 0; i < layout->matrix_count; i++) {
        if (!is_small(layout->matrices[i])) {
            move_matrix(step, layout->matrices[i], share, scratch, shared);
        }
    }
#pragma omp for schedule(dynamic) nowait
    for (int i = 0; i < layout->matrix_count; i++) {
        if (is_small(layout->matrices[i])) {
            move_matrix(step, layout->matrices[i], (Share){0, 1}, scratch, own);
        }
    }
}
