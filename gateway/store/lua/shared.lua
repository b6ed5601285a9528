-- Put before every script. `input.nonce` is random: it is the token of any lease that the call grants.
local call = redis.call
local input = cjson.decode(ARGV[1])
local now = input.now
local DUE, WAITS = 'pg:due', 'pg:waits'
-- Room for a comment and the hundred messages that Telegram forwards at once.
local LARGEST_BATCH = 128
local LONGEST_WAIT = math.max(input.lease_ms, 10000)

local function key(kind, name) return 'pg:' .. kind .. ':' .. name end
local function tenant_of(id) return string.match(id, '^[^/]+') end
local function number_in(hash, field) return tonumber(call('HGET', hash, field)) or 0 end

-- The position of the first of a history's rows that Redis holds.
local function first_held(session)
  return number_in(key('session', session), 'position') - call('LLEN', key('ledger', session))
end

local function first_in(set) return tonumber(call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]) or math.huge end

local clock
local function redis_now()
  clock = clock or call('TIME')
  return clock[1] * 1000 + math.floor(clock[2] / 1000)
end

-- Has the sweeper look at something. Waits go by Redis's clock, so that no host's can move them.
local shortest_wait = math.huge
local function look_in(ms, name)
  ms = math.min(ms, LONGEST_WAIT)
  shortest_wait = math.min(shortest_wait, ms)
  call('ZADD', WAITS, redis_now() + ms, name)
end

-- While a leap of the clock is in doubt, timers are listed, so that they can be put right.
local function set_timer(name, at, option)
  -- A chore that is asked for again does not wait with what the leap skipped.
  if input.since and option == 'LT' then
    if (tonumber(call('ZSCORE', DUE, name)) or 0) < input.since then option = 'CH' end
  end
  local is_changed = call('ZADD', DUE, option, 'CH', at, name) == 1
  if is_changed and input.doubted then call('SADD', input.doubted, name) end
end

-- The wait makes the sweeper look at the lease again, should its holder die.
local function grant_lease(name)
  call('SET', key('lease', name), input.nonce, 'PX', input.lease_ms)
  look_in(input.lease_ms, name)
end

local function end_lease(name)
  call('DEL', key('lease', name))
  call('ZREM', WAITS, name)
end

-- Not every entry has a trace, and a trace may have expired.
local function mark(reference, state, facts)
  local trace = key('message', reference)
  if call('EXISTS', trace) == 0 then return false end
  call('HSET', trace, 'state', state, state .. '_at', now, unpack(facts))
  -- See `Change.expire`. On a whole minute, so that one sweep takes many.
  set_timer('expiry ' .. trace, math.ceil(now / 60000 + 48 * 60) * 60000, 'CH')
  return true
end
