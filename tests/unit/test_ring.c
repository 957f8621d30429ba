/* The ring, alone and between two threads. It also runs under ThreadSanitizer. */
#include "base/ring.h"
#include "support.h"

#include <pthread.h>
#include <sched.h>

enum {
    CAPACITY = 16,
    MESSAGES = 100000,
};

/* Wider than any atomic store, so that a torn item shows. */
typedef struct {
    int64_t copies[11];
} Message;

TEST(it_holds_exactly_its_capacity_in_order)
{
    Ring ring;
    ring_init(&ring, CAPACITY, sizeof(int));
    int item = 0;
    for (int lap = 0; lap < 3; lap++) {
        assert_false(ring_pop(&ring, &item));
        for (int i = 0; i < CAPACITY; i++) {
            assert_int_equal(ring_room(&ring), CAPACITY - i);
            assert_true(ring_push(&ring, &i));
        }
        assert_false(ring_push(&ring, &item));
        assert_false(ring_peek(&ring, CAPACITY, &item));
        assert_true(ring_peek(&ring, 3, &item));
        assert_int_equal(item, 3);
        for (int i = 0; i < CAPACITY; i++) {
            assert_true(ring_pop(&ring, &item));
            assert_int_equal(item, i);
        }
        /* The next lap starts one slot further on. */
        assert_true(ring_push(&ring, &item) && ring_pop(&ring, &item));
    }
    ring_free(&ring);
}

static void *produce(void *ring)
{
    for (int64_t number = 0; number < MESSAGES; number++) {
        Message message;
        for (int i = 0; i < COUNT_OF(message.copies); i++) {
            message.copies[i] = number;
        }
        while (!ring_push(ring, &message)) {
            sched_yield();
        }
    }
    return NULL;
}

TEST(nothing_is_lost_torn_or_reordered_between_threads)
{
    Ring ring;
    ring_init(&ring, CAPACITY, sizeof(Message));
    pthread_t producer;
    assert_int_equal(pthread_create(&producer, NULL, produce, &ring), 0);

    int64_t wrong = 0;
    for (int64_t number = 0; number < MESSAGES; number++) {
        Message seen;
        Message taken;
        while (!ring_peek(&ring, 0, &seen)) {
            sched_yield();
        }
        wrong += !ring_pop(&ring, &taken);
        for (int i = 0; i < COUNT_OF(taken.copies); i++) {
            wrong += seen.copies[i] != number || taken.copies[i] != number;
        }
    }
    pthread_join(producer, NULL);
    assert_int_equal(wrong, 0);
    assert_int_equal(ring_room(&ring), CAPACITY);
    ring_free(&ring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_holds_exactly_its_capacity_in_order),
        cmocka_unit_test(nothing_is_lost_torn_or_reordered_between_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
