"""The store's Lua scripts. Their first three keys are a partition's fence, metadata hash and due set."""

# ARGV: token, format, layout, the owner's session rules.
CLAIM = """
local format, offset = unpack(redis.call('HMGET', KEYS[2], 'format', 'offset'))
if not format then
    redis.call('HSET', KEYS[2], 'format', ARGV[2], 'layout', ARGV[3], 'offset', 0)
end
redis.call('SET', KEYS[1], ARGV[1] .. ':' .. (offset or 0))
local found = redis.call('HMGET', KEYS[2], 'offset', 'marks', 'clock', 'seq', 'rules')
redis.call('HSET', KEYS[2], 'rules', ARGV[4])
return found
"""

# Further KEYS: the visitors'. ARGV: fence, new fence, offset, high-water marks, clock, seq, sums, ttl,
# states, due times.
#
# Redis does not roll a script back, so the writes come in three groups:
# 1. Those that can fail (no memory, a read-only replica, an ACL, a key of another type), and that are safe to
#    repeat. Once a script has written, Redis no longer checks its memory limit.
# 2. The states, the offset and the fence. Their commands have just succeeded.
# 3. The sums, whose errors are caught. One that overflows, or is no number, starts again.
COMMIT = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return false end
redis.call('SET', KEYS[1], ARGV[1])
redis.call('HSET', KEYS[2], 'clock', ARGV[5])
local id_at, visitors = #KEYS[3], #KEYS - 3
for first = 1, visitors, 1000 do
    local due, n, settled, m = {}, 0, {}, 0
    for i = first, math.min(first + 999, visitors) do
        local key, due_ms = KEYS[3 + i], ARGV[8 + visitors + i]
        if ARGV[8 + i] == '' then redis.call('DEL', key) end
        if due_ms == '-1' then
            m = m + 1
            settled[m] = key:sub(id_at)
        else
            n = n + 2
            due[n - 1], due[n] = due_ms, key:sub(id_at)
        end
    end
    if n > 0 then redis.call('ZADD', KEYS[3], unpack(due)) end
    if m > 0 then redis.call('ZREM', KEYS[3], unpack(settled)) end
end

for i = 1, visitors do
    if ARGV[8 + i] ~= '' then redis.call('SET', KEYS[3 + i], ARGV[8 + i], 'EX', ARGV[8]) end
end
redis.call('HSET', KEYS[2], 'offset', ARGV[3], 'marks', ARGV[4], 'seq', ARGV[6])
redis.call('SET', KEYS[1], ARGV[2])

for field, count in pairs(cmsgpack.unpack(ARGV[7])) do
    if type(redis.pcall('HINCRBY', KEYS[2], field, count)) == 'table' then
        redis.pcall('HSET', KEYS[2], field, count)
    end
end
return 1
"""

# ARGV: fence, clock, until, limit. It stores the clock, which API requests need even while no click comes.
DUE = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return false end
if ARGV[2] ~= '0' then redis.call('HSET', KEYS[2], 'clock', ARGV[2]) end
return redis.call('ZRANGEBYSCORE', KEYS[3], 0, ARGV[3], 'WITHSCORES', 'LIMIT', 0, ARGV[4])
"""
