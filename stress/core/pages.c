#include "core/pages.h"

#include "driver.h"

enum { ROUNDS = 150, HUGE_PAGE = 1 << 21 };

static const size_t SIZES[] = {1, 5000, 1 << 16, HUGE_PAGE + 1};

static void use(unsigned thread, void *pages)
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        size_t size = SIZES[(round + thread) % 4];
        unsigned char *piece = ft_pages_take(pages, size);
        CHECK(piece && (size < HUGE_PAGE || (uintptr_t)piece % HUGE_PAGE == 0));
        piece[0] = piece[size - 1] = (unsigned char)thread;
        ft_sleep_until(ft_now() + round % 3 * 1e-3);
        CHECK(piece[0] == thread && piece[size - 1] == thread);
        ft_pages_give(pages, piece, size);
        if (round % 50 == thread) {
            ft_pages_drop_spares(pages);
        }
    }
}

/* The sweeper ends and starts again all through the race, and must still see to the last spare. */
static void check_sweeping(void)
{
    static ft_pages pages;
    CHECK(ft_pages_init(&pages, 1e-3));
    race(use, &pages);
    while (atomic_load(&pages.pieces)) {
        ft_yield();
    }
}

static void check_limits(void)
{
    static ft_pages pages;
    static void *held[FT_MOST_PIECES];
    CHECK(ft_pages_init(&pages, 1000));
    CHECK(!ft_pages_take(&pages, SIZE_MAX) && !ft_pages_take(&pages, SIZE_MAX / 4));
    for (size_t i = 0; i < FT_MOST_PIECES; i++) {
        CHECK((held[i] = ft_pages_take(&pages, 10)));
    }
    CHECK(!ft_pages_take(&pages, 10));
    for (size_t i = 0; i < FT_MOST_PIECES; i++) {
        ft_pages_give(&pages, held[i], 10);
    }
    CHECK(ft_pages_take(&pages, 10) == held[FT_MOST_PIECES - 1]);
    CHECK(ft_pages_take(&pages, 25)); /* in place of three spares */
    CHECK(ft_pages_drop_spares(&pages) == 10 * (FT_MOST_PIECES - 4));
}

void drive_pages(void)
{
    check_sweeping();
    check_limits();
}
