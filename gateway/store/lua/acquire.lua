-- Grants a lease that is free. No sweeper looks at it: whoever wants it asks again.
local lease = key('lease', input.name)
return time_left(lease) <= 0 and call('SET', lease, input.nonce, 'PX', input.lease_ms)
