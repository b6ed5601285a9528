-- Applies changes in order. Each is all or nothing: its guards are checked before its first write.
local steps = {command = call, send = send, count = count_once, timer = set_timer}

local function holds(guard)
  if guard.unless and holds(guard.unless) then return true end
  local found = call(unpack(guard.command))
  if guard.below then return (tonumber(found) or 0) < guard.below end
  found = found and tostring(found) or ''
  return found == guard.equals or found == guard.or_equals
end

function steps.unless(guard, others)
  if holds(guard) then return end
  for _, step in ipairs(others) do steps[step[1]](unpack(step, 2)) end
end

-- A full Redis refuses a script only at its first write, and never at one that frees memory.
function steps.even_when_full()
  call('DEL', 'pg:nothing')
end

function steps.mark(tenant, reference, state, facts)
  if mark(reference, state, facts) then call('HINCRBY', key('counts', tenant), state, 1) end
end

-- An apology that arrives does not make a message that failed a delivered one.
function steps.mark_answered(tenant, reference, state, facts)
  if call('HEXISTS', key('message', reference), 'answered_at') == 0 then return end
  steps.mark(tenant, reference, state, facts)
end

function steps.ask(chore, at)
  call('HINCRBY', 'pg:chores', chore, 1)
  set_timer(chore, at, 'LT')
end

-- Each row is to move to a file: soon if it is long or one of many, and otherwise within a day.
local TRANSCRIPT = {many = 200, long = 8192, soon_ms = 60 * 1000, day_ms = 24 * 3600 * 1000}

function steps.add_to_transcript(id, row, at)
  local count = call('RPUSH', key('transcript', id), row)
  local wait = #row > TRANSCRIPT.long and TRANSCRIPT.soon_ms or TRANSCRIPT.day_ms
  steps.ask('transcript ' .. id, count < TRANSCRIPT.many and at + wait or at)
end

function steps.transcribe(tenant, session, row, at)
  steps.add_to_transcript(tenant .. '/' .. session, row, at)
  -- Erasure and retention find a conversation by these, and this one may never have a history.
  if not string.find(session, '^person:[^~]*$') then
    call('ZADD', key('ledgers', tenant), 0, session)
  end
  call('ZADD', key('oldest', tenant), 'NX', now / 1000, session)
end

-- Each new start costs a model call, so someone who never pauses is answered after these.
local RESTARTS = 4
-- Nor do parts that keep coming put their turn off for longer than this.
local LONGEST_SETTLING = 10000

local function settle(session, ms)
  local hash = key('session', session)
  call('HSET', hash, 'state', 'settling')
  call('HSETNX', hash, 'settling_since', redis_now())
  look_in(ms, 'session ' .. session)
end

local function may_settle_on(session, place)
  local waited = redis_now() - number_in(key('session', session), 'settling_since')
  return place < LARGEST_BATCH and waited < LONGEST_SETTLING
end

-- Tells a running turn of an entry that it would have taken, had it begun a moment later.
local function offer(session, entry, place)
  local hash = key('session', session)
  local batch, taken, attempts, stopped =
    unpack(call('HMGET', hash, 'batch', 'taken', 'attempts', 'stopped'))
  if batch == '' or attempts ~= '1' or stopped or place ~= tonumber(taken) + 1 then return end
  if place > LARGEST_BATCH or number_in(hash, 'restarts') >= RESTARTS then return end
  if cjson.decode(entry).batch ~= batch then return end
  call('HSET', hash, 'offered', 1)
  call('PUBLISH', key('signal', 'all'), 'stop ' .. session)
end

function steps.post(session, entry, settle_ms, listing)
  if input.doubted then call('SADD', input.doubted, 'posted') end
  local place = call('RPUSH', key('mailbox', session), entry)
  call('ZADD', key('sessions', tenant_of(session)), listing, now, session)
  local state = call('HGET', key('session', session), 'state')
  if state == 'running' then
    offer(session, entry, place)
  elseif settle_ms > 0 and (not state or state == 'settling' and may_settle_on(session, place)) then
    settle(session, settle_ms)
  elseif not state then
    line_up(session)
  end
end

-- 'stopped' counts the cancelled entries at the head of the mailbox.
local function stop(session, count)
  local hash = key('session', session)
  if count <= number_in(hash, 'stopped') then return end
  call('HSET', hash, 'stopped', count)
  call('PUBLISH', key('signal', 'all'), 'stop ' .. session)
end

function steps.stop(session)
  stop(session, call('LLEN', key('mailbox', session)))
end

function steps.interrupt(session, batch)
  local hash = key('session', session)
  if call('HGET', hash, 'batch') == batch then stop(session, number_in(hash, 'taken')) end
end

function steps.record(session, rows, window_start)
  for _, row in ipairs(rows) do call('RPUSH', key('ledger', session), row) end
  call('HINCRBY', key('session', session), 'position', #rows)
  if window_start >= 0 then call('HSET', key('session', session), 'window', window_start) end
end

-- Lets go of the rows before a position, which are in files.
function steps.shed(session, position)
  call('LTRIM', key('ledger', session), math.max(position - first_held(session), 0), -1)
end

-- Puts copies of filed rows before those that Redis holds, if they end where those begin.
function steps.bring_back(session, stop, rows)
  if first_held(session) ~= stop then return end
  for index = #rows, 1, -1 do call('LPUSH', key('ledger', session), rows[index]) end
end

function steps.replace_row(session, position, row)
  local index = position - first_held(session)
  if index >= 0 then call('LSET', key('ledger', session), index, row) end
end

function steps.finish(session)
  local hash, mailbox = key('session', session), key('mailbox', session)
  local taken = number_in(hash, 'taken')
  call('LTRIM', mailbox, taken, -1)
  if number_in(hash, 'stopped') > taken then
    call('HINCRBY', hash, 'stopped', -taken)
  else
    call('HDEL', hash, 'stopped')
  end
  call('HDEL', hash, 'state', 'job', 'taken', 'batch', 'attempts')
  call('HDEL', hash, 'offered', 'restarts', 'settling_since')
  end_lease('session ' .. session)
  free_slot(session)
  if call('EXISTS', mailbox) == 1 then line_up(session) else fill_slots(tenant_of(session)) end
end

-- Forgets a turn that has stored nothing, so that the next takes its entries and those that followed.
function steps.begin_again(session, settle_ms)
  local hash = key('session', session)
  -- Any other stop would have counted the offered entry too.
  local is_interrupted = number_in(hash, 'stopped') == number_in(hash, 'taken')
  if is_interrupted then call('HDEL', hash, 'stopped') end
  call('HDEL', hash, 'job', 'taken', 'batch', 'attempts', 'offered')
  call('HINCRBY', hash, 'restarts', 1)
  end_lease('session ' .. session)
  free_slot(session)
  settle(session, settle_ms)
  fill_slots(tenant_of(session))
end

-- A worker that is shutting down hands its turn on. That is not the message's fault.
function steps.hand_back(session)
  call('HINCRBY', key('session', session), 'attempts', -1)
  -- It may have stored steps, and must go on from them.
  call('HSET', key('session', session), 'restarts', RESTARTS)
  call('HDEL', key('session', session), 'offered')
  call('DEL', key('lease', 'session ' .. session))
  enqueue(session)
end

function steps.next_letter(route)
  call('LPOP', key('outbox', route))
  call('DEL', key('progress', route))
  dispatch(route)
end

-- It takes no courier's lease, and shortens no rest.
function steps.rest(route, ms)
  local lease = key('lease', 'outbox ' .. route)
  local left = call('PTTL', lease)
  if left < 0 or (is_resting(lease) and left < ms) then rest(route, ms) end
end

function steps.release_held(route)
  for _, letter in ipairs(call('LRANGE', key('held', route), 0, -1)) do send(route, letter) end
  call('DEL', key('held', route))
  call('ZREM', DUE, 'held ' .. route)
end

local refusals, was_first = {}, first_in(DUE)
for index, change in ipairs(input.changes) do
  refusals[index] = ''
  for _, guard in ipairs(change.guards) do
    if not holds(guard) then
      refusals[index] = guard.reason
      break
    end
  end
  if refusals[index] == '' then
    for _, step in ipairs(change.steps) do steps[step[1]](unpack(step, 2)) end
  end
end
-- Schedulers nap until the first due time that they know of, and for half a lease at most.
local nap = input.lease_ms / 2
local has_sooner_wait = shortest_wait < nap and first_in(WAITS) >= redis_now() + shortest_wait
if has_sooner_wait or first_in(DUE) < math.min(was_first, now + nap) then
  call('PUBLISH', key('signal', 'all'), 'due sooner')
end
return {parcels, refusals}
