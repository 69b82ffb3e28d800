/* What freetree._ffi exposes of core/table.h. The C compiler checks these against that header. */
typedef struct ft_table ft_table;

typedef struct {
    uintptr_t key;
    uint64_t id;
} ft_entry;

static const uint64_t FT_TABLE_NO_MEMORY;

uint64_t ft_table_lookup(ft_table *table, uintptr_t key);
uint64_t ft_table_exchange(ft_table *table, uintptr_t key, uint64_t expected, uint64_t desired);
size_t ft_table_snapshot(ft_table *table, ft_entry *out, size_t capacity);
void ft_table_touch(ft_table *table);
