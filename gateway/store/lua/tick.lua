-- Ends the waits that are over, and takes the timers that are due.
local sweeps = {session = sweep_session, outbox = dispatch}
local timers = {}
-- A timer is only put off when taken. Times that are set are whole, so this half marks it.
local TAKEN = '.5'

local function parts_of(name) return string.match(name, '^(%S+) (.*)$') end

local function between(set, from, to)
  return ipairs(call('ZRANGEBYSCORE', set, from, to, 'LIMIT', 0, input.limit))
end

local function look_at(name)
  local kind, id = parts_of(name)
  if not sweeps[kind] then
    call('ZREM', WAITS, name)
    local is_still_taken = string.sub(call('ZSCORE', DUE, name) or '', -#TAKEN) == TAKEN
    return is_still_taken and call('ZADD', DUE, 'LT', now, name)
  end
  local lease = key('lease', name)
  local left = time_left(lease)
  if left <= 0 then return sweeps[kind](id) end
  if is_resting(lease) then rest(id, left) else look_in(left, name) end
end

for _, name in between(WAITS, '-inf', redis_now()) do look_at(name) end
-- No wait is ever set so far ahead, so Redis's clock has gone back since.
for _, name in between(WAITS, redis_now() + LONGEST_WAIT + 1, '+inf') do look_at(name) end

local function take(name)
  local kind, id = parts_of(name)
  if kind == 'expiry' then return call('UNLINK', id) + call('ZREM', DUE, name) end
  local taken_until = (now + input.lease_ms) .. TAKEN
  call('ZADD', DUE, taken_until, name)
  look_in(input.lease_ms, name)
  table.insert(timers, {kind, id, taken_until})
end

-- What a leap of the clock has skipped waits until the leap is believed.
local since = input.since or '-inf'
for _, name in between(DUE, since, now) do take(name) end

local first = call('ZRANGEBYSCORE', DUE, since, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
local next_due = math.min(tonumber(first) or math.huge, first_in(WAITS) - redis_now() + now)
return {parcels, timers, next_due < math.huge and math.ceil(next_due)}
