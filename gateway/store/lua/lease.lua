-- A lease's value begins with its length. It can outlast that only if Redis's clock was set back.
local function time_left(lease)
  local left = call('PTTL', lease)
  local length = tonumber(string.match(call('GET', lease) or '', '^%d+')) or input.lease_ms
  if left > length then call('PEXPIRE', lease, length) end
  return math.min(left, length)
end
