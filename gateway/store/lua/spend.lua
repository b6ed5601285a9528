-- Reserves against caps, and settles with what was used.
local actions = {}
-- A budget is ample for a call if all that is then reserved is within this share of what is left.
local AMPLE = 0.25

local function spent(sheet, scope, unit)
  local counts = counts_in(sheet, scope)
  local first = unit == 'usd' and 5 or 2
  return (counts[first] or 0) + (counts[first + 1] or 0)
end

-- A person's share, by the rule of agent/shares.py, were they their tenant's only one.
local function is_past_share(cap, more, left)
  local sheet, _, unit, _, sharer = unpack(cap)
  return sharer ~= '' and 2 * (spent(sheet, sharer, unit) + more) >= left
end

-- Nobody will say what a dead process's call used, and a crash loop must not spend unseen.
local function charge_lapsed(tenant)
  for _, id in ipairs(call('ZRANGEBYSCORE', key('holds', tenant), '-inf', redis_now())) do
    local worst = end_hold(tenant, id)
    if worst then
      count(worst, 1)
      call('SET', key('lapsed', id), cjson.encode(worst), 'EX', DAY)
    end
  end
end

local function keep(tenant, id, condition)
  call('ZADD', key('holds', tenant), condition, redis_now() + input.hold_ms, id)
  call('EXPIRE', key('holds', tenant), 33 * DAY)
  call('EXPIRE', key('reserved', tenant), 33 * DAY)
end

local function await(tenant, scope)
  call('SET', key('awaited', tenant .. '/' .. scope), 1, 'PX', input.hold_ms)
  -- A hold can outlast its length only if Redis's clock was set back.
  local holds = key('holds', tenant)
  for _, id in ipairs(call('ZRANGEBYSCORE', holds, redis_now() + input.hold_ms + 1, '+inf')) do
    local length = cjson.decode(call('HGET', key('reserved', tenant), id) or '{}').ms or 0
    call('ZADD', holds, 'LT', redis_now() + length, id)
  end
end

-- A call may begin while all the others together cannot reach the cap, so only it can pass the cap.
function actions.reserve()
  local tenant, id = unpack(input.hold)
  local reserved, amounts, crowded = key('reserved', tenant), {}, nil
  charge_lapsed(tenant)
  for index, cap in ipairs(input.caps) do
    local sheet, scope, unit, limit = unpack(cap)
    local sum, used = unit .. ' ' .. scope, spent(sheet, scope, unit)
    if used >= limit then return {index, 1} end
    local held, left = number_in(reserved, sum), limit - used
    if is_past_share(cap, 0, left) then return {index, 1, 1} end
    local is_tight = input.only_if_ample and held + input.most[unit] > left * AMPLE
    if held >= left or is_tight then crowded = index end
    if input.most[unit] > 0 then amounts[sum] = whole(input.most[unit]) end
  end
  if crowded then
    if not input.only_if_ample then await(tenant, input.caps[crowded][2]) end
    return {crowded, 0}
  end
  for sum, amount in pairs(amounts) do call('HINCRBY', reserved, sum, amount) end
  call('HSET', reserved, id, cjson.encode({amounts = amounts, worst = input.worst, ms = input.hold_ms}))
  keep(tenant, id, 'NX')
  return {}
end

-- A stream goes on while what it has used fits. Past its hold, it must fit beside the others' too.
function actions.extend()
  local tenant, id = unpack(input.hold)
  local reserved = key('reserved', tenant)
  local stored = call('HGET', reserved, id)
  local hold, growth = stored and cjson.decode(stored), {}
  for index, cap in ipairs(input.caps) do
    local sheet, scope, unit, limit = unpack(cap)
    local sum, left = unit .. ' ' .. scope, limit - spent(sheet, scope, unit) - input.used[unit]
    if left <= 0 then return {index, 1} end
    if is_past_share(cap, input.used[unit], left) then return {index, 1, 1} end
    local own = tonumber(hold and hold.amounts[sum] or 0)
    if hold and input.most[unit] > own then
      if number_in(reserved, sum) - own >= left then return {index, 0} end
      growth[sum] = {own, input.most[unit]}
    end
  end
  for sum, step in pairs(growth) do
    call('HINCRBY', reserved, sum, whole(step[2] - step[1]))
    hold.amounts[sum], hold.worst = whole(step[2]), input.worst
  end
  if hold then call('HSET', reserved, id, cjson.encode(hold)) end
  return {}
end

-- Calls that no cap covers hold no amount: their holds are only counted if they lapse.
function actions.begin()
  for _, begun in ipairs(input.calls) do
    local tenant, id = unpack(begun.hold)
    charge_lapsed(tenant)
    call('HSET', key('reserved', tenant), id, cjson.encode({worst = begun.worst, ms = input.hold_ms}))
    keep(tenant, id, 'NX')
  end
end

function actions.withdraw()
  settle_hold(unpack(input.hold))
end

function actions.renew()
  for _, hold in ipairs(input.holds) do keep(hold[1], hold[2], 'XX') end
end

function actions.read()
  local found = {}
  for index, cell in ipairs(input.asked) do found[index] = call('HGET', unpack(cell)) or '' end
  return found
end

function actions.write()
  count_once(input.writer, input.batch, input.calls, input.holds)
  return actions.read()
end

function actions.move()
  for _, move in ipairs(input.moves) do
    local sheet, from, to = unpack(move)
    local counts = counts_in(sheet, from)
    if #counts > 0 then
      add(sheet, to, counts, 1)
      call('HDEL', sheet, from)
    end
  end
end

return actions[input.action]()
