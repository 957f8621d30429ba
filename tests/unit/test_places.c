/* Ranks' places, from their hosts, affinity masks and quotas. */
#include "ranks/places.h"
#include "support.h"

static Member member_on(const char *host, int first_core, int cores)
{
    Member member = {.host_cores = 16, .quota = INFINITY};
    TEXT_COPY(member.host, host);
    for (int core = first_core; core < first_core + cores; core++) {
        CPU_SET(core, &member.allowed_cores);
    }
    return member;
}

TEST(ranks_are_numbered_on_their_hosts_and_divide_the_cores_that_they_share)
{
    Member members[] = {member_on("a", 0, 6), member_on("b", 0, 16), member_on("a", 0, 6),
                        member_on("a", 8, 8), member_on("a", 0, 6)};
    const int local_ranks[] = {0, 0, 1, 2, 3};
    const int cores[] = {2, 16, 2, 8, 2};
    for (int rank = 0; rank < COUNT_OF(members); rank++) {
        RankPlace place = member_place(members, COUNT_OF(members), rank);
        assert_string_equal(place.host, members[rank].host);
        assert_int_equal(place.local_rank, local_ranks[rank]);
        assert_int_equal(place.local_count, rank == 1 ? 1 : 4);
        assert_int_equal(place.cores, cores[rank]);
        assert_false(place.is_pinned);
    }
}

TEST(a_quota_is_divided_too_but_leaves_each_a_core)
{
    Member members[] = {member_on("a", 0, 16), member_on("a", 0, 16)};
    members[0].quota = 6;
    members[1].quota = 0.5;
    assert_int_equal(member_place(members, 2, 0).cores, 3);
    assert_int_equal(member_place(members, 2, 1).cores, 1);
}

TEST(one_core_counts_as_pinned_only_if_there_are_more_to_be_had)
{
    Member members[] = {member_on("a", 0, 1), member_on("a", 1, 1)};
    assert_true(member_place(members, 2, 1).is_pinned);
    members[1].host_cores = 3;
    assert_false(member_place(members, 2, 1).is_pinned);
    members[0].quota = 2;
    assert_false(member_place(members, 2, 0).is_pinned);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_are_numbered_on_their_hosts_and_divide_the_cores_that_they_share),
        cmocka_unit_test(a_quota_is_divided_too_but_leaves_each_a_core),
        cmocka_unit_test(one_core_counts_as_pinned_only_if_there_are_more_to_be_had),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
