/* Open addressing with linear probing. A key never leaves its slot: removal zeroes the id, and a crowded
 * array is replaced by one sized for the live entries, so a reader never sees an entry move. */
#include "core/table.h"

#include <stdlib.h>

enum { MIN_CAPACITY = 16, BOTH_SIDES = 3 };

typedef struct {
    atomic_uintptr_t key;
    _Atomic uint64_t id;
} slot;

typedef struct ft_slots {
    size_t mask;
    struct ft_slots *next_retired;
    unsigned busy_sides; /* reader counters not yet seen at zero since this array was retired */
    slot at[];
} ft_slots;

struct ft_table {
    ft_domain *domain;
    _Atomic(ft_slots *) slots;
    _Atomic uint64_t version;
    size_t used, live; /* slots with a key, and with an id; guarded by the lock */
};

static ft_slots *slots_new(size_t capacity)
{
    ft_slots *slots = calloc(1, sizeof(ft_slots) + capacity * sizeof(slot));
    if (slots) {
        slots->mask = capacity - 1;
    }
    return slots;
}

/* Returns the id of `key`, and in `where` its slot or the empty one that it would take. */
static uint64_t probe(ft_slots *slots, uintptr_t key, slot **where)
{
    for (size_t i = (size_t)(((uint64_t)key * 0x9E3779B97F4A7C15u) >> 32);; i++) {
        *where = &slots->at[i & slots->mask];
        /* Acquire pairs with `fill`: whoever sees a key sees its id, and whoever sees an id sees what the
         * writer published before it. */
        uintptr_t found = atomic_load_explicit(&(*where)->key, memory_order_acquire);
        if (found == key) {
            return atomic_load_explicit(&(*where)->id, memory_order_acquire);
        }
        if (found == 0) {
            return 0;
        }
    }
}

static void fill(slot *where, uintptr_t key, uint64_t id)
{
    atomic_store_explicit(&where->id, id, memory_order_release);
    atomic_store_explicit(&where->key, key, memory_order_release);
}

/* Frees the retired arrays that no reader can hold. The caller holds the lock.
 *
 * A reader counts itself before it loads the array, so an array is free once each counter has been seen at
 * zero after its retirement; that argument needs sequential consistency on both sides. New readers are
 * steered to the counter that is already clear, which lets the other drain. Nobody waits. */
static void reclaim(ft_domain *domain)
{
    if (!domain->retired) {
        return;
    }
    unsigned busy = (atomic_load(&domain->readers[0]) ? 1u : 0u) | (atomic_load(&domain->readers[1]) ? 2u : 0u);
    for (ft_slots **link = &domain->retired; *link;) {
        ft_slots *slots = *link;
        slots->busy_sides &= busy;
        if (slots->busy_sides) {
            link = &slots->next_retired;
        } else {
            *link = slots->next_retired;
            free(slots);
        }
    }
    if (busy == 1 || busy == 2) {
        atomic_store(&domain->side, busy == 1);
    }
}

/* Moves the live entries to a new array that is at most a quarter full. The caller holds the lock. */
static ft_slots *rebuild(ft_table *table, ft_slots *old)
{
    size_t capacity = MIN_CAPACITY;
    while (capacity < 4 * table->live) {
        capacity *= 2;
    }
    ft_slots *slots = slots_new(capacity);
    if (!slots) {
        return NULL;
    }
    for (size_t i = 0; i <= old->mask; i++) {
        uintptr_t key = old->at[i].key;
        uint64_t id = old->at[i].id;
        if (id) {
            slot *where;
            probe(slots, key, &where);
            fill(where, key, id);
        }
    }
    table->used = table->live;
    atomic_store(&table->slots, slots);
    old->busy_sides = BOTH_SIDES;
    old->next_retired = table->domain->retired;
    table->domain->retired = old;
    return slots;
}

ft_table *ft_table_new(ft_domain *domain)
{
    ft_table *table = calloc(1, sizeof(ft_table));
    ft_slots *slots = slots_new(MIN_CAPACITY);
    if (!table || !slots) {
        free(table);
        free(slots);
        return NULL;
    }
    table->domain = domain;
    atomic_init(&table->slots, slots);
    return table;
}

void ft_table_free(ft_table *table)
{
    if (table) {
        free(atomic_load(&table->slots));
        free(table);
    }
}

uint64_t ft_table_lookup(ft_table *table, uintptr_t key)
{
    /* Relaxed: either counter is safe, and `side` only helps one of them drain. */
    ft_domain *domain = table->domain;
    atomic_size_t *readers = &domain->readers[atomic_load_explicit(&domain->side, memory_order_relaxed)];
    slot *where;
    atomic_fetch_add(readers, 1);
    uint64_t id = probe(atomic_load(&table->slots), key, &where);
    atomic_fetch_sub(readers, 1);
    return id;
}

uint64_t ft_table_exchange(ft_table *table, uintptr_t key, uint64_t expected, uint64_t desired)
{
    ft_mutex_lock(&table->domain->lock);
    ft_slots *slots = atomic_load(&table->slots);
    slot *where;
    uint64_t previous = probe(slots, key, &where);
    if (previous != expected || previous == desired) {
        goto done;
    }
    if (where->key == 0) {
        if (2 * table->used > slots->mask) {
            if (!(slots = rebuild(table, slots))) {
                previous = FT_TABLE_NO_MEMORY;
                goto done;
            }
            probe(slots, key, &where);
        }
        table->used++;
    }
    table->live += (size_t)(desired != 0) - (size_t)(previous != 0);
    atomic_fetch_add(&table->version, 1);
    fill(where, key, desired);
    atomic_fetch_add(&table->version, 1);
done:
    reclaim(table->domain);
    ft_mutex_unlock(&table->domain->lock);
    return previous;
}

size_t ft_table_snapshot(ft_table *table, ft_entry *out, size_t capacity)
{
    ft_mutex_lock(&table->domain->lock);
    ft_slots *slots = atomic_load(&table->slots);
    size_t live = table->live;
    for (size_t i = 0; live <= capacity && i <= slots->mask; i++) {
        if (slots->at[i].id) {
            *out++ = (ft_entry){slots->at[i].key, slots->at[i].id};
        }
    }
    ft_mutex_unlock(&table->domain->lock);
    return live;
}

uint64_t ft_table_version(ft_table *table)
{
    return atomic_load(&table->version);
}

void ft_table_touch(ft_table *table)
{
    atomic_fetch_add(&table->version, 2);
}

void ft_domain_before_fork(ft_domain *domain)
{
    ft_mutex_lock(&domain->lock);
}

void ft_domain_after_fork_in_parent(ft_domain *domain)
{
    ft_mutex_unlock(&domain->lock);
}

void ft_domain_after_fork_in_child(ft_domain *domain)
{
    /* The threads that were reading do not exist here. */
    atomic_store(&domain->readers[0], 0);
    atomic_store(&domain->readers[1], 0);
    ft_mutex_unlock(&domain->lock);
}
