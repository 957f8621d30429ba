/* AMX's instructions. Each thread has eight tiles, registers of up to 16 rows of 64 bytes, and may
 * use them between configuring and releasing them. Tiles are named by constants.
 *
 * They are not the compiler's intrinsics: GCC 10 has none, and those of GCC 12 do not say which
 * memory they read, so that stores to an operand or to the configuration may be dropped. They are
 * spelt in bytes because assemblers before binutils 2.36 do not know their names. */
#ifndef KERNELS_CPU_BF16_AMX_INSTRUCTIONS_H
#define KERNELS_CPU_BF16_AMX_INSTRUCTIONS_H

#include <stdint.h>

enum {
    AMX_PALETTE = 1, /* the one with these limits */
    AMX_TILES = 8,
    AMX_ROWS = 16,
    AMX_ROW_BYTES = 64,
    AMX_CONFIGURED_TILES = 16, /* those past the palette's must be empty */
};

typedef struct {
    uint8_t palette;
    uint8_t start_row; /* of a load or a store that was interrupted */
    uint8_t reserved[14];
    uint16_t row_bytes[AMX_CONFIGURED_TILES];
    uint8_t rows[AMX_CONFIGURED_TILES];
} AmxConfiguration;

_Static_assert(sizeof(AmxConfiguration) == 64, "LDTILECFG reads 64 bytes");

#if defined(__AVX512BF16__) && !defined(BF16_EMULATED)

/* ldtilecfg (%rax) */
#define amx_configure(configuration)                                                               \
    __asm__ volatile(".byte 0xc4, 0xe2, 0x78, 0x49, 0x00" : : "a"(configuration) : "memory")

/* tilerelease */
#define amx_release() __asm__ volatile(".byte 0xc4, 0xe2, 0x78, 0x49, 0xc0")

/* tilezero %tile */
#define amx_zero(tile)                                                                             \
    __asm__ volatile(".byte 0xc4, 0xe2, 0x7b, 0x49, 0xc0 + 8 * %c0" : : "i"(tile))

/* tileloadd (%rax, %rdx), %tile */
#define amx_load(tile, from, stride)                                                               \
    __asm__ volatile(".byte 0xc4, 0xe2, 0x7b, 0x4b, 0x04 + 8 * %c0, 0x10"                          \
                     :                                                                             \
                     : "i"(tile), "a"(from), "d"((int64_t)(stride))                                \
                     : "memory")

/* tilestored %tile, (%rax, %rdx) */
#define amx_store(tile, to, stride)                                                                \
    __asm__ volatile(".byte 0xc4, 0xe2, 0x7a, 0x4b, 0x04 + 8 * %c0, 0x10"                          \
                     :                                                                             \
                     : "i"(tile), "a"(to), "d"((int64_t)(stride))                                  \
                     : "memory")

/* tdpbf16ps %b, %a, %sums */
#define amx_add_products(sums, a, b)                                                               \
    __asm__ volatile(".byte 0xc4, 0xe2, 0x7a - 8 * %c2, 0x5c, 0xc0 + 8 * %c0 + %c1"                \
                     :                                                                             \
                     : "i"(sums), "i"(a), "i"(b))

#else

/* Where the processor would fault, these raise SIGILL. A stride is in bytes. */
void amx_configure(const AmxConfiguration *configuration);
void amx_release(void);
void amx_zero(int tile);
void amx_load(int tile, const void *from, int64_t stride);
void amx_store(int tile, void *to, int64_t stride);
/* sums[i][j] gains the products of the pairs a[i][k] and b[k][j], for every k. */
void amx_add_products(int sums, int a, int b);

#endif

#endif
