-- Leases a queued session, and returns all that its turn needs.
local session = input.session
local hash = key('session', session)
if call('HGET', hash, 'state') ~= 'queued' then return false end

grant_lease('session ' .. session)
call('HSET', hash, 'state', 'running')
call('HINCRBY', hash, 'attempts', 1)

-- A recovered turn keeps to the entries that it had, so that newer ones never share its fate.
local taken = number_in(hash, 'taken')
local entries = taken > 0 and call('LRANGE', key('mailbox', session), 0, taken - 1) or take(session)
local first_row = math.max(number_in(hash, 'window') - first_held(session), 0)
return {entries, call('HGETALL', hash), call('LRANGE', key('ledger', session), first_row, -1)}
