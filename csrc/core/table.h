/* The registry table: a map from a type's address to an integer id.
 *
 * Writers take a lock and readers take none. The table owns no Python object, because cffi runs this code
 * on detached threads, which keep going while the collector has stopped the world.
 */
#ifndef FT_CORE_TABLE_H
#define FT_CORE_TABLE_H

#include "core/threads.h"

#include <stddef.h>
#include <stdint.h>

typedef struct ft_table ft_table;

/* What a process's tables share: the writers' lock, and the record of who may still be reading an outgrown
 * array. With one domain, one set of fork handlers covers every table. */
typedef struct {
    ft_mutex lock;
    struct ft_slots *retired; /* guarded by `lock` */
    atomic_uint side;         /* which counter new readers use */
    atomic_size_t readers[2];
} ft_domain;

#define FT_DOMAIN_INIT {.lock = FT_MUTEX_INIT}

void ft_domain_before_fork(ft_domain *domain);
void ft_domain_after_fork_in_parent(ft_domain *domain);
void ft_domain_after_fork_in_child(ft_domain *domain);

typedef struct {
    uintptr_t key;
    uint64_t id;
} ft_entry;

/* Keys and ids are not zero; an id of zero means "absent". */
#define FT_TABLE_NO_MEMORY UINT64_MAX

/* Returns NULL when out of memory. */
ft_table *ft_table_new(ft_domain *domain);

/* No other thread may be using the table. Takes no lock. */
void ft_table_free(ft_table *table);

uint64_t ft_table_lookup(ft_table *table, uintptr_t key);

/* If `key` maps to `expected`, maps it to `desired`. Returns what it mapped to before, or
 * FT_TABLE_NO_MEMORY. Inserting, replacing and removing are all this call, so it decides every race. */
uint64_t ft_table_exchange(ft_table *table, uintptr_t key, uint64_t expected, uint64_t desired);

/* Returns the number of entries at one instant, and copies them to `out` if they fit. */
size_t ft_table_snapshot(ft_table *table, ft_entry *out, size_t capacity);

/* A number that grows with every change, and is odd while one is under way. Lookups made after reading an
 * even version hold for as long as the version stays the same. */
uint64_t ft_table_version(ft_table *table);

/* Advances the version, for a change that is made outside the table. */
void ft_table_touch(ft_table *table);

#endif
