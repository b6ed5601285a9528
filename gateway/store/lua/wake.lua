-- A session with work is 'settling' (more parts of an act are due), 'ready' (its tenant has no free
-- slot), 'queued' (an RQ job will wake a worker) or 'running'. An idle one has no state.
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

local function fill_slots(tenant)
  -- A Redis that came back empty has no settings, and must not make a tenant's turns serial.
  local slots = tonumber(call('HGET', 'pg:settings', 'tenant_slots')) or math.huge
  while call('SCARD', key('active', tenant)) < slots do
    local session = call('LPOP', key('ready', tenant))
    if not session then break end
    enqueue(session)
  end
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
