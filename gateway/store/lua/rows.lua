-- Returns where reading starts, the position before which files must be read, and the rest.
local hash, ledger = key('session', input.session), key('ledger', input.session)
local held = first_held(input.session)
-- The copies of filed rows serve only the window: an erasure reaches the files last.
local filed = input.start and number_in(hash, 'archived') or held
local start = input.start or number_in(hash, 'window')
if input.stop and input.stop <= filed then return {start, filed, {}} end
local last = input.stop and input.stop - held - 1 or -1
return {start, filed, call('LRANGE', ledger, math.max(start, filed) - held, last)}
