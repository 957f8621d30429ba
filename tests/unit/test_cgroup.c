/* Limits are found wherever containers and job schedulers put them. */
#include "support.h"

#include "base/cgroup.h"

static void put(const char *root, const char *name, const char *text)
{
    Path path = path_join(scratch_path(root).text, name);
    Error error;
    expect_success(file_make_folders(path_folder(path.text).text, &error) &&
                       file_write(path.text, text, strlen(text), &error),
                   &error);
}

TEST(version_2_takes_the_tightest_limit_on_the_way_up)
{
    put("2", "proc/self/cgroup", "0::/jobs/7/step\n");
    put("2", "sys/fs/cgroup/jobs/7/step/cpu.max", "max 100000\n");
    put("2", "sys/fs/cgroup/jobs/7/step/memory.max", "max\n");
    put("2", "sys/fs/cgroup/jobs/7/cpu.max", "250000 100000\n");
    put("2", "sys/fs/cgroup/jobs/7/memory.max", "1000\n");
    put("2", "sys/fs/cgroup/jobs/7/memory.stat", "anon_thp 1\nanon 300\nfile 600\n");
    put("2", "sys/fs/cgroup/jobs/cpu.max", "800000 100000\n");
    assert_true(cgroup_cores(scratch_path("2").text) == 2.5);
    assert_true(cgroup_free_bytes(scratch_path("2").text) == 700);
}

TEST(version_1_is_found_at_the_mount_point_of_a_container)
{
    put("1", "proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/box/a\n3:memory:/box/a\n0::/\n");
    put("1", "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
    put("1", "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("1", "sys/fs/cgroup/memory/memory.limit_in_bytes", "500\n");
    put("1", "sys/fs/cgroup/memory/memory.stat", "total_rss 600\n");
    assert_true(cgroup_cores(scratch_path("1").text) == 4);
    assert_true(cgroup_free_bytes(scratch_path("1").text) == 0);

    put("1", "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_true(isinf(cgroup_cores(scratch_path("1").text)));
    assert_true(isinf(cgroup_free_bytes(scratch_path("none").text)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_takes_the_tightest_limit_on_the_way_up),
        cmocka_unit_test(version_1_is_found_at_the_mount_point_of_a_container),
    };
    return cmocka_run_group_tests(tests, scratch_open, scratch_close);
}
