#include "core/table.h"

#include "driver.h"

#include <sched.h>

enum { KEYS = 3000, CONTESTED = 500, WRITERS = THREADS / 2, IDS = 2 * KEYS };

static ft_domain domain = FT_DOMAIN_INIT;

/* An id is the address of plain memory that its writer filled in, as a registration is. Only the table's own
 * ordering makes it safe to read, so the sanitizer objects if that is too weak. */
typedef struct {
    uintptr_t key;
} Payload;

static uint64_t offer(Payload *payload, uintptr_t key)
{
    payload->key = key;
    return (uintptr_t)payload;
}

static uint64_t look_up(ft_table *table, uintptr_t key)
{
    uint64_t id = ft_table_lookup(table, key);
    CHECK(!id || ((Payload *)(uintptr_t)id)->key == key);
    return id;
}

typedef struct {
    ft_table *table;
    Payload payloads[THREADS][IDS];
    atomic_uint wins[CONTESTED];
    /* Relaxed throughout, so that they lend the table no ordering. */
    atomic_uint finished;
    atomic_uintptr_t latest;
} Shared;

/* Inserts, replaces and removes keys of its own, so that the array is rebuilt again and again. */
static void write_keys(unsigned thread, Shared *shared)
{
    ft_table *table = shared->table;
    for (uintptr_t i = 0; i < KEYS; i++) {
        uintptr_t key = 16 * (1 + i * WRITERS + thread);
        atomic_store_explicit(&shared->latest, key, memory_order_relaxed);
        uint64_t first = offer(&shared->payloads[thread][2 * i], key);
        CHECK(ft_table_exchange(table, key, 0, first) == 0);
        uint64_t second = offer(&shared->payloads[thread][2 * i + 1], key), version = ft_table_version(table);
        CHECK(ft_table_exchange(table, key, 0, second) == first);
        CHECK(ft_table_exchange(table, key, first, second) == first);
        CHECK(look_up(table, key) == second && ft_table_version(table) > version);
        if (i % 16 == 0) {
            sched_yield();
        }
        if (i % 64) {
            CHECK(ft_table_exchange(table, key, second, 0) == second && !look_up(table, key));
        }
    }
    atomic_fetch_add_explicit(&shared->finished, 1, memory_order_relaxed);
}

static void read_keys(unsigned thread, Shared *shared)
{
    ft_table *table = shared->table;
    for (unsigned turn = 1; atomic_load_explicit(&shared->finished, memory_order_relaxed) < WRITERS; turn++) {
        uintptr_t key = atomic_load_explicit(&shared->latest, memory_order_relaxed);
        uint64_t id = look_up(table, key);
        /* Snapshots and versions order a thread after the writers, so only one reader uses them. */
        if (thread == WRITERS) {
            uint64_t version = ft_table_version(table);
            id = look_up(table, key);
            CHECK(look_up(table, key) == id || version & 1 || ft_table_version(table) != version);
            ft_entry entries[64];
            size_t count = turn % 64 ? 0 : ft_table_snapshot(table, entries, 64);
            for (size_t i = 0; count <= 64 && i < count; i++) {
                CHECK(((Payload *)(uintptr_t)entries[i].id)->key == entries[i].key);
            }
        }
        if (turn % 16 == 0) {
            sched_yield();
        }
    }
}

static void churn(unsigned thread, void *shared)
{
    (thread < WRITERS ? write_keys : read_keys)(thread, shared);
}

static void contest(unsigned thread, void *argument)
{
    Shared *shared = argument;
    for (uintptr_t i = 0; i < CONTESTED; i++) {
        uintptr_t key = 16 * i + 8;
        uint64_t own = offer(&shared->payloads[thread][i], key), rival = ft_table_exchange(shared->table, key, 0, own);
        atomic_fetch_add_explicit(&shared->wins[i], !rival, memory_order_relaxed);
        CHECK(look_up(shared->table, key) == (rival ? rival : own));
    }
}

/* An insertion that finds no memory changes nothing. */
static void starve(void)
{
    ft_table *table;
    for (int count = 0; fail_after(count), table = ft_table_new(&domain), failure_came(); count++) {
        CHECK(!table);
    }
    unsigned refusals = 0;
    for (uintptr_t key = 1; key <= 1000; key++) {
        fail_after(0);
        uint64_t previous = ft_table_exchange(table, key, 0, key);
        if (failure_came()) {
            CHECK(previous == FT_TABLE_NO_MEMORY && ft_table_snapshot(table, NULL, 0) == key - 1);
            previous = ft_table_exchange(table, key, 0, key);
            refusals++;
        }
        CHECK(previous == 0 && ft_table_lookup(table, key) == key && ft_table_lookup(table, 1) == 1);
    }
    CHECK(refusals);
    ft_table_free(table);
}

void drive_table(void)
{
    for (int round = 0; round < 5; round++) {
        Shared *shared = calloc(1, sizeof(Shared));
        CHECK(shared && (shared->table = ft_table_new(&domain)));
        shared->latest = 16;
        race(churn, shared);
        CHECK(ft_table_snapshot(shared->table, NULL, 0) == WRITERS * ((KEYS + 63) / 64));
        race(contest, shared);
        for (unsigned i = 0; i < CONTESTED; i++) {
            CHECK(shared->wins[i] == 1);
        }
        ft_table_free(shared->table);
        free(shared);
    }
    starve();
    CHECK(!domain.retired);
}
