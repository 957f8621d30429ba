/* The simulated machine as the environment describes it, for the runtime and the fake driver. */
#ifndef STANDIN_MACHINE_H
#define STANDIN_MACHINE_H

enum {
    MACHINE_MAX_DEVICES = 16,
    MACHINE_FIRST_BUS = 0x18, /* the PCI bus of the first place */
};

struct machine {
    int driver_version;
    int device_count;                      /* those that CUDA_VISIBLE_DEVICES leaves */
    int slots[MACHINE_MAX_DEVICES];        /* each visible device's place in the machine */
    long taken_bytes[MACHINE_MAX_DEVICES]; /* by other programs, at each place */
};

struct machine machine_read(void);

/* The variable's value as a whole number, or `fallback` if it is unset or empty. */
long environment_number(const char *name, long fallback);

#endif
