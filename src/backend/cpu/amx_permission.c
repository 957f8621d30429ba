#include "backend/cpu/amx_permission.h"

#if defined(__x86_64__)

#include "cpu/bf16/amx_instructions.h"

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Older headers have none of these. */
enum {
    FEATURES_LEAF = 7,
    FEATURE_AMX_BF16 = 1 << 22,
    FEATURE_AMX_TILE = 1 << 24,
    PALETTE_LEAF = 0x1d,
    REQUEST_PERMISSION = 0x1023, /* ARCH_REQ_XCOMP_PERM */
    TILE_DATA = 18,              /* XFEATURE_XTILEDATA */
    TILE_STATE = 3 << 17,        /* in XCR0: the configuration and the data */
};

typedef struct {
    unsigned eax, ebx, ecx, edx;
} Leaf;

/* All zeros if the processor has no such leaf. */
static Leaf read_leaf(unsigned number, unsigned part)
{
    Leaf leaf = {0};
    __get_cpuid_count(number, part, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

static bool palette_suffices(void)
{
    Leaf palette = read_leaf(PALETTE_LEAF, AMX_PALETTE);
    uint16_t row_bytes = (uint16_t)palette.ebx;
    uint16_t tiles = (uint16_t)(palette.ebx >> 16);
    uint16_t rows = (uint16_t)palette.ecx;
    return row_bytes >= AMX_ROW_BYTES && tiles >= AMX_TILES && rows >= AMX_ROWS;
}

static bool system_saves_tiles(void)
{
    uint32_t low;
    uint32_t high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (low & TILE_STATE) == TILE_STATE;
}

bool amx_request_permission(void)
{
    const unsigned needed = FEATURE_AMX_BF16 | FEATURE_AMX_TILE;
    return (read_leaf(FEATURES_LEAF, 0).edx & needed) == needed && palette_suffices() &&
           system_saves_tiles() &&
           syscall(SYS_arch_prctl, (long)REQUEST_PERMISSION, (long)TILE_DATA) == 0;
}

#else

bool amx_request_permission(void)
{
    return false;
}

#endif
