-- An outbox is among the waits while it is being sent or is resting before another try.
local parcels = {}

-- A rest is a lease that nobody holds: its value is its length, with no token.
local function is_resting(lease) return tonumber(call('GET', lease)) end

local function rest(route, ms)
  local name = 'outbox ' .. route
  if ms > 0 then call('SET', key('lease', name), ms, 'PX', ms) end
  look_in(ms, name)
end

-- Leases the first letter to the caller, so that a reply leaves with no further round trip.
local function dispatch(route)
  local letter = call('LINDEX', key('outbox', route), 0)
  if not letter then
    end_lease('outbox ' .. route)
    call('SREM', key('outboxes', tenant_of(route)), route)
  elseif input.delivers then
    grant_lease('outbox ' .. route)
    local parts, sent, tries = unpack(call('HMGET', key('progress', route), 'parts', 'sent', 'tries'))
    sent, tries = tonumber(sent) or 0, tonumber(tries) or 0
    table.insert(parcels, {route, letter, parts or '', sent, tries, now})
  else
    call('DEL', key('lease', 'outbox ' .. route))
    rest(route, 0)
  end
end

local function send(route, letter)
  call('RPUSH', key('outbox', route), letter)
  call('SADD', key('outboxes', tenant_of(route)), route)
  if not call('ZSCORE', WAITS, 'outbox ' .. route) then dispatch(route) end
end
