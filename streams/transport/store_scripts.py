"""The store's Lua scripts. Their first keys are a partition's fence, ledger and due set."""

# ARGV: token, format, layout.
CLAIM = """
local format, layout, offset = unpack(redis.call('HMGET', KEYS[2], 'format', 'layout', 'offset'))
if not format then
    redis.call('HSET', KEYS[2], 'format', ARGV[2], 'layout', ARGV[3], 'offset', 0)
end
redis.call('SET', KEYS[1], ARGV[1] .. ':' .. (offset or 0))
return redis.call('HMGET', KEYS[2], 'offset', 'marks', 'clock')
"""

# Further KEYS: the visitors'. ARGV: fence, new fence, offset, marks, clock, counts, ttl, states, due times.
# Redis refuses a script's first write when it is out of memory, and none after it: all or nothing.
COMMIT = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return false end
redis.call('SET', KEYS[1], ARGV[2])
redis.call('HSET', KEYS[2], 'offset', ARGV[3], 'marks', ARGV[4], 'clock', ARGV[5])
for field, count in pairs(cmsgpack.unpack(ARGV[6])) do redis.call('HINCRBY', KEYS[2], field, count) end
local ttl, id_at, visitors = ARGV[7], #KEYS[3], #KEYS - 3
for first = 1, visitors, 1000 do
    local due, n, settled, m = {}, 0, {}, 0
    for i = first, math.min(first + 999, visitors) do
        local key, state, due_ms = KEYS[3 + i], ARGV[7 + i], ARGV[7 + visitors + i]
        if state ~= '' then redis.call('SET', key, state, 'EX', ttl) else redis.call('DEL', key) end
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
return 1
"""

# ARGV: token, clock, until, limit. The clock is stored since requests go by it, also while no click comes.
DUE = """
if (redis.call('GET', KEYS[1]) or ''):match('^[^:]*') ~= ARGV[1] then return false end
if ARGV[2] ~= '0' then redis.call('HSET', KEYS[2], 'clock', ARGV[2]) end
return redis.call('ZRANGEBYSCORE', KEYS[3], 0, ARGV[3], 'WITHSCORES', 'LIMIT', 0, ARGV[4])
"""
