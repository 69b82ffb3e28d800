/* What freetree uses of DLPack's exchange interface, major version 1, through which a library shows where an array is
 * without making an object. A class that has it keeps it in a capsule named "dlpack_exchange_api". */
#ifndef FT_DLPACK_H
#define FT_DLPACK_H

#include <stdint.h>

/* DLTensor. */
typedef struct {
    void *data;
    int32_t device_type, device_number, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* in elements */
    uint64_t byte_offset;
} ft_dl_tensor;

/* The first fields of DLPackExchangeAPI. */
typedef struct {
    uint32_t major, minor;
    void *earlier_version, *unused[3];
    int (*view)(void *array, ft_dl_tensor *tensor); /* may be NULL; raises if it fails */
} ft_dl_exchange;

#endif
