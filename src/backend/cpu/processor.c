/* What this processor is and can do. */
#include "backend/cpu/processor.h"

#include "backend/cpu/amx_permission.h"
#include "backend/cpu/cpu.h"
#include "backend/cpu/onednn.h"
#include "base/cgroup.h"
#include "base/file.h"
#include "cpu/bf16.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

static const char *bf16_request(void)
{
    const char *request = getenv("NNTUI_CPU_BF16");
    return request ? request : "";
}

/* NULL unless it is asked for. */
static const Bf16Kernels *emulated_bf16(void)
{
    if (text_same_name(bf16_request(), "emulated-amx")) {
        return &amx_kernels_emulated;
    }
    return text_same_name(bf16_request(), "emulated") ? &bf16_kernels_emulated : NULL;
}

#if defined(__x86_64__)
static bool runs_avx512(void)
{
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
}
#endif

const CpuKernels *processor_kernels(Error *error)
{
    if (*bf16_request() && !emulated_bf16()) {
        error_set(error, ERROR_INPUT,
                  "NNTUI_CPU_BF16 cannot be '%s'; it is emulated or emulated-amx", bf16_request());
        return NULL;
    }

    const CpuKernels *usable[3];
    const char *names[COUNT_OF(usable) + 1] = {0};
    int count = 0;
#if defined(__x86_64__)
    if (runs_avx512()) {
        usable[count++] = &cpu_kernels_avx512;
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        usable[count++] = &cpu_kernels_avx2;
    }
#endif
    usable[count++] = &cpu_kernels_baseline;

    const char *wanted = getenv("NNTUI_CPU_KERNELS");
    for (int i = 0; i < count; i++) {
        names[i] = usable[i]->name;
        if (!wanted || !*wanted || text_same_name(wanted, names[i])) {
            return usable[i];
        }
    }
    error_set(error, ERROR_INPUT, "NNTUI_CPU_KERNELS cannot be '%s' on this processor; %s", wanted,
              text_suggest(names, "").text);
    return NULL;
}

Label processor_kernels_name(const CpuKernels *kernels)
{
    if (!emulated_bf16()) {
        return text_label("%s", kernels->name);
    }
    return text_label("%s and emulated %s", kernels->name,
                      emulated_bf16() == &amx_kernels_emulated ? "AMX" : "bf16");
}

#if defined(__x86_64__)
static bool onednn_takes_bf16(void)
{
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}

static Bf16Form forms[2];
static int form_count;

static void add_form(const Bf16Kernels *kernels, double nominal_speed)
{
    forms[form_count++] =
        (Bf16Form){kernels, nominal_speed, bf16_measure_speed(&cpu_kernels_avx512, kernels)};
}

static void try_forms(void)
{
    /* AMD's cores are said to start as many dot products of pairs as multiplications, and Intel's
     * at most half as many. AMX has many times that rate, less rounding and packing. */
    const double pairs_speed = __builtin_cpu_is("amd") ? 2 : 1;
    const double amx_speed = 4;
    if (runs_avx512() && __builtin_cpu_supports("avx512bf16")) {
        add_form(&bf16_kernels_avx512bf16, pairs_speed);
        if (amx_request_permission()) {
            add_form(&amx_kernels_avx512bf16, amx_speed);
        }
    }
}

int processor_bf16_forms(const Bf16Form **found)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_forms);
    *found = forms;
    return form_count;
}

static Bf16Support bf16_of_hardware(const CpuKernels *kernels, Mode mode)
{
    const Bf16Form *found;
    int count = processor_bf16_forms(&found);
    if (count == 0) {
        return (Bf16Support){.has_onednn = onednn_takes_bf16(),
                             .onednn_emulates = onednn_takes_bf16()};
    }
    Bf16Pick own = kernels == &cpu_kernels_avx512 ? bf16_pick(found, count, mode) : (Bf16Pick){0};
    /* Without AMX, oneDNN multiplies as our first form does. */
    return (Bf16Support){.kernels = own.kernels,
                         .kernels_gain = own.gains,
                         .has_onednn = true,
                         .onednn_gains = bf16_pick(found, 1, mode).gains || onednn_has_amx()};
}
#else
int processor_bf16_forms(const Bf16Form **found)
{
    *found = NULL;
    return 0;
}
#endif

Bf16Support processor_bf16(const CpuKernels *kernels __attribute__((unused)), ProgramKey key)
{
    if (key.precision != PRECISION_BF16) {
        return (Bf16Support){0};
    }
    if (emulated_bf16()) {
        /* It takes the products that the instructions would take where they are quick. */
        return (Bf16Support){emulated_bf16(), .kernels_gain = true};
    }
#if defined(__x86_64__)
    return bf16_of_hardware(kernels, key.mode);
#else
    return (Bf16Support){0};
#endif
}

Share processor_join(void)
{
#if defined(__x86_64__)
    const unsigned flush_to_zero = 0x8000;
    const unsigned denormals_are_zero = 0x0040;
    _mm_setcsr(_mm_getcsr() | flush_to_zero | denormals_are_zero);
#elif defined(__aarch64__)
    const uint64_t flush_to_zero = 1 << 24;
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | flush_to_zero));
#endif
    return (Share){omp_get_thread_num(), omp_get_num_threads()};
}

int cpu_cores_allowed(void)
{
    int cores = omp_get_num_procs(); /* follows the affinity mask */
    return (int)larger(1, llround(fmin(cgroup_cores(""), cores)));
}

void cpu_identify(Device *device)
{
    *device = (Device){.id = "cpu", .name = "CPU", .uses_host_threads = true};
    Phrase line = file_find_line("/proc/cpuinfo", "model name");
    const char *colon = strchr(line.text, ':');
    if (colon && colon[1]) {
        TEXT_COPY(device->name, colon + 2);
    }
#if defined(__x86_64__)
    device->has_bf16 = onednn_takes_bf16();
    device->emulates_bf16 = device->has_bf16 && !__builtin_cpu_supports("avx512bf16");
#endif
    if (emulated_bf16()) {
        device->has_bf16 = device->emulates_bf16 = true;
    }
}
