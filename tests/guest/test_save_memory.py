"""These kernels go on copying a split huge page after the child has gone, which RSS hides. So the
server's memory is judged by what its control group is charged."""

import itertools

from harness import wait_until

PORT = 6392
KEYS = 24_000
LIMIT = 1.15
# A script, because an emulated network is too slow. Successive numbers are scattered over the keys.
WRITES = f"""
local value = string.rep('x', 4000)
for number = tonumber(ARGV[1]), ARGV[1] + ARGV[2] - 1 do
  local key = number * 7919 % {KEYS}
  if number < {KEYS} or number % 7 < 4 then redis.call('SET', key, value)
  else redis.call('SETRANGE', key, 7, 'y') end
  if key % 40 == 0 then
    redis.call('HSET', 'hash', key, number)
    redis.call('ZADD', 'scores', number, key)
    redis.call('INCR', 'counter:' .. key)
    redis.call('EXPIRE', key, 100000)
  end
end
"""
BATCH = 500


def test_memory_comes_back_after_each_of_five_saves_under_writes(guest, folder):
    batches = itertools.count(0, BATCH)

    def write(count):
        for _ in range(count // BATCH):
            client("EVAL", WRITES, 0, next(batches), BATCH)

    def write_until(condition, what):
        wait_until(lambda: write(BATCH) or condition(), what, timeout=200)

    def charged():
        """All but the page cache, which holds the saved file."""
        figures = guest.run(f"cd {cgroup}; cat memory.current memory.stat").split()
        return int(figures[0]) - int(figures[figures.index("file") + 1])

    with guest.cgroup("server") as cgroup:
        server = guest.spawn_in(cgroup, f"cowbell-server --port {PORT} --dir {folder} --save '' "
                                        "--rdbcompression no --rdb-key-save-delay -4")
        client = guest.client(PORT)
        write(KEYS)
        assert client.info("memory")["huge_pages"] == "yes"
        before = charged()

        for save in range(1, 6):
            # The child is held, so that the save spans enough writes on any machine.
            guest.run(f"redis-cli -p {PORT} bgsave; kill -STOP {guest.children_of(server)}")
            write(KEYS // 3)
            during = charged() / before
            guest.run(f"kill -CONT {guest.children_of(server)}")
            write_until(lambda: not client.info("persistence")["rdb_bgsave_in_progress"], "a save")
            assert client.info("persistence")["rdb_last_bgsave_status"] == "ok"

            write_until(lambda: charged() < LIMIT * before, "the memory to come back")
            write(KEYS // 3)
            after = charged() / before
            print(f"save {save}: {before >> 20} MB, {during:.3f} times during, {after:.3f} after")
            assert after < LIMIT < during
