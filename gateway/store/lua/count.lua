-- Adds calls to usage sheets, and ends their holds.
-- usage.py names the keys, and `Counts` the columns.
local DAY = 86400

-- Lua would write a large number with an exponent.
local function whole(number) return string.format('%.0f', number) end

local function counts_in(sheet, field)
  local counts = {}
  for word in string.gmatch(call('HGET', sheet, field) or '', '%S+') do
    counts[#counts + 1] = tonumber(word)
  end
  return counts
end

local function add(sheet, field, more, sign)
  local counts = counts_in(sheet, field)
  for i = 1, math.max(#counts, #more) do
    counts[i] = whole((counts[i] or 0) + sign * (more[i] or 0))
  end
  if tonumber(counts[1]) <= 0 then return call('HDEL', sheet, field) end
  while counts[#counts] == '0' do counts[#counts] = nil end
  call('HSET', sheet, field, table.concat(counts, ' '))
end

-- Redis's own expiry would drop records and lift caps on the word of one leap of its clock.
local function keep(sheet, seconds)
  if seconds < DAY then return call('EXPIRE', sheet, seconds) end
  if call('ZADD', DUE, 'GT', now + seconds * 1000, 'expiry ' .. sheet) == 1 then
    call('PERSIST', sheet)
  end
end

local function count(made, sign)
  for _, cell in ipairs(made[2]) do
    add(cell[1], cell[2], {unpack(made[1], 1, cell[4])}, sign)
    keep(cell[1], cell[3])
  end
end

-- Returns the hold's worst case, if there was such a hold.
local function end_hold(tenant, id)
  local reserved = key('reserved', tenant)
  local hold = cjson.decode(call('HGET', reserved, id) or '{}')
  for sum, amount in pairs(hold.amounts or {}) do
    if call('HINCRBY', reserved, sum, '-' .. amount) <= 0 then call('HDEL', reserved, sum) end
    local scope = tenant .. '/' .. string.match(sum, ' (.*)')
    if call('DEL', key('awaited', scope)) == 1 then
      call('PUBLISH', key('signal', 'all'), 'settled ' .. scope)
    end
  end
  call('HDEL', reserved, id)
  call('ZREM', key('holds', tenant), id)
  return hold.worst
end

-- A process that was only cut off gets back what its hold was charged.
local function settle_hold(tenant, id)
  local charged = not end_hold(tenant, id) and call('GET', key('lapsed', id))
  if charged then
    count(cjson.decode(charged), -1)
    call('DEL', key('lapsed', id))
  end
end

-- Does nothing if this writer's batch has been counted already.
local function count_once(writer, batch, calls, holds)
  local last = key('usage-writer', writer)
  if (tonumber(call('GET', last)) or 0) >= batch then return end
  call('SET', last, batch, 'EX', DAY)
  for _, made in ipairs(calls) do count(made, 1) end
  for _, hold in ipairs(holds) do settle_hold(unpack(hold)) end
end
