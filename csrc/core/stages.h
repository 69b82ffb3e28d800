/* Holds back the indices that must wait for others.
 *
 * Each index has a stage. Those of stage s start once all of stage s - 1 have finished, and at once if there are none,
 * so a number that is left out ends a chain of stages. Stage 0 is in no chain, and 1 is not used.
 * Not thread-safe: the user holds a lock, except where a function says otherwise. */
#ifndef FT_CORE_STAGES_H
#define FT_CORE_STAGES_H

#include <stdbool.h>
#include <stdint.h>

typedef struct ft_stages ft_stages;

/* Copies `numbers`. Memory is linear in `count` and in the largest number. Returns NULL when out of memory. */
ft_stages *ft_stages_new(const uint32_t *numbers, uint32_t count);

/* Accepts NULL. */
void ft_stages_free(ft_stages *stages);

/* The indices that wait for none, in ascending order. The user hands those out. Needs no lock. */
const uint32_t *ft_stages_unheld(const ft_stages *stages, uint32_t *count);

/* Whether the index is in a chain, so that its end must be told. Needs no lock. */
bool ft_stages_chained(const ft_stages *stages, uint32_t index);
void ft_stages_finish(ft_stages *stages, uint32_t index);

/* The held index that is next to start, if one may; and handing it out. */
bool ft_stages_peek(const ft_stages *stages, uint32_t *index);
void ft_stages_pop(ft_stages *stages);

/* Whether every held index has been handed out. */
bool ft_stages_empty(const ft_stages *stages);

#endif
