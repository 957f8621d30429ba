/* What this processor is and can do. */
#include "backend/cpu/processor.h"

#include "backend/cpu/cpu.h"
#include "backend/cpu/onednn.h"
#include "base/cgroup.h"
#include "base/file.h"
#include "cpu/bf16.h"

#include <omp.h>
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

static bool wants_emulated_bf16(void)
{
    return text_same_name(bf16_request(), "emulated");
}

const CpuKernels *processor_kernels(Error *error)
{
    if (*bf16_request() && !wants_emulated_bf16()) {
        error_set(error, ERROR_INPUT, "NNTUI_CPU_BF16 cannot be '%s'; its one value is emulated",
                  bf16_request());
        return NULL;
    }

    const CpuKernels *usable[3];
    const char *names[COUNT_OF(usable) + 1] = {0};
    int count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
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
    return text_label("%s%s", kernels->name, wants_emulated_bf16() ? " and emulated bf16" : "");
}

#if defined(__x86_64__)
static bool onednn_takes_bf16(void)
{
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}

/* AMD's cores start as many dot products of pairs as multiplications, and so do twice the work.
 * Intel's start so few that they gain nothing, and have AMX instead. */
static Bf16Support bf16_of_hardware(const CpuKernels *kernels)
{
    if (!__builtin_cpu_supports("avx512bf16")) {
        return (Bf16Support){.has_onednn = onednn_takes_bf16(),
                             .onednn_emulates = onednn_takes_bf16()};
    }
    bool is_quick = __builtin_cpu_is("amd");
    bool is_allowed = kernels == &cpu_kernels_avx512;
    return (Bf16Support){.kernels = is_allowed ? &bf16_kernels_avx512bf16 : NULL,
                         .kernels_gain = is_allowed && is_quick,
                         .has_onednn = true,
                         .onednn_gains = is_quick || onednn_has_amx()};
}
#endif

Bf16Support processor_bf16(const CpuKernels *kernels __attribute__((unused)), Precision precision)
{
    if (precision != PRECISION_BF16) {
        return (Bf16Support){0};
    }
    if (wants_emulated_bf16()) {
        /* It takes the products that the instructions would take where they are quick. */
        return (Bf16Support){&bf16_kernels_emulated, .kernels_gain = true};
    }
#if defined(__x86_64__)
    return bf16_of_hardware(kernels);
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
    if (wants_emulated_bf16()) {
        device->has_bf16 = device->emulates_bf16 = true;
    }
}
