-- A session with work is 'settling' (more parts of an act are due), 'ready' (there is no slot for
-- it), 'queued' (an RQ job will wake a worker) or 'running'. An idle one has no state.
local QUEUE = 'pulsegate'
local jobs = 0

-- Writes what `rq.Queue.enqueue` would, so that the job and its reason are one atomic write.
local function enqueue(session)
  jobs = jobs + 1
  local job = input.nonce .. '-' .. jobs
  call('HSET', 'rq:job:' .. job,
    'data', '["gateway.turns.wake",null,[' .. cjson.encode(session) .. '],{}]',
    'description', session, 'origin', QUEUE, 'status', 'queued',
    'timeout', -1, 'result_ttl', 0, 'failure_ttl', 600)
  call('RPUSH', 'rq:queue:' .. QUEUE, job)
  call('SADD', key('active', tenant_of(session)), session)
  call('HSET', key('session', session), 'state', 'queued', 'job', job)
  look_in(input.lease_ms, 'session ' .. session)
end

-- Whose turn a session waits for, in a form that names nobody and has no space in it.
local function holder_of(session)
  local entry = call('LINDEX', key('mailbox', session), 0)
  return string.sub(redis.sha1hex(entry and cjson.decode(entry).actor.person or ''), 1, 12)
end

-- The range of a sorted set whose members begin with their holder.
local function all_of(holder) return '[' .. holder, '(' .. holder .. '~' end

local function take_passed(tenant, holder)
  local from, to = all_of(holder)
  local first = call('ZRANGEBYLEX', key('passed', tenant), from, to, 'LIMIT', 0, 1)[1]
  if not first then return nil end
  call('ZREM', key('passed', tenant), first)
  return string.match(first, '^%S+ %S+ (.*)$')
end

-- The last tenth of a tenant's slots goes only to people who hold fewer than are free.
local function fill_slots(tenant)
  -- A Redis that came back empty has no settings, and must not make a tenant's turns serial.
  local slots = tonumber(call('HGET', 'pg:settings', 'tenant_slots')) or 2 ^ 30
  local free = slots - call('SCARD', key('active', tenant))
  while free > 0 do
    local is_scarce = free <= slots / 10
    local session = call('LPOP', key('ready', tenant)) or not is_scarce and take_passed(tenant, '')
    if not session then break end
    local holder = holder_of(session)
    if is_scarce and call('ZLEXCOUNT', key('holders', tenant), all_of(holder)) >= free then
      call('ZADD', key('passed', tenant), 0, holder .. ' ' .. now .. ' ' .. session)
    else
      call('ZADD', key('holders', tenant), 0, holder .. ' ' .. session)
      call('HSET', key('session', session), 'holder', holder)
      enqueue(session)
      free = free - 1
    end
  end
end

-- Someone who was passed over holds a slot, so each that they give back lines their next up again.
local function free_slot(session)
  local hash, tenant = key('session', session), tenant_of(session)
  local holder = call('HGET', hash, 'holder') or ''
  call('HDEL', hash, 'holder')
  call('SREM', key('active', tenant), session)
  call('ZREM', key('holders', tenant), holder .. ' ' .. session)
  local passed = take_passed(tenant, holder)
  if passed then call('RPUSH', key('ready', tenant), passed) end
end

local function line_up(session)
  call('HSET', key('session', session), 'state', 'ready')
  call('RPUSH', key('ready', tenant_of(session)), session)
  fill_slots(tenant_of(session))
end

-- For a session that is due and has no lease.
local function sweep_session(session)
  local hash = key('session', session)
  local state, job, attempts = unpack(call('HMGET', hash, 'state', 'job', 'attempts'))
  call('ZREM', WAITS, 'session ' .. session)
  if state == 'settling' then
    line_up(session)
  elseif state == 'running' and attempts == '2' then
    -- Turns that died beside a deadly message would all share its last try too. Spread them out.
    local chance = tonumber(string.sub(redis.sha1hex(input.nonce .. session), 1, 8), 16)
    call('HSET', hash, 'state', 'queued')
    look_in(chance % input.lease_ms, 'session ' .. session)
  elseif state == 'queued' and call('LPOS', 'rq:queue:' .. QUEUE, job) then
    look_in(input.lease_ms, 'session ' .. session)
  elseif state == 'queued' or state == 'running' then
    enqueue(session)
  end
end
