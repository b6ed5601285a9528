-- Extends a turn over the consecutive entries of its batch, and returns the new ones.
local function take(session)
  local hash = key('session', session)
  local taken, stopped = number_in(hash, 'taken'), number_in(hash, 'stopped')
  local batch = call('HGET', hash, 'batch')
  -- Entries that came after a stop never share a turn with those that it cancelled.
  local limit = stopped > 0 and math.min(stopped, LARGEST_BATCH) or LARGEST_BATCH
  local entries = {}
  for _, raw in ipairs(call('LRANGE', key('mailbox', session), taken, limit - 1)) do
    local entry = cjson.decode(raw)
    if batch and (batch == '' or batch ~= (entry.batch or '')) then break end
    batch = entry.batch or ''
    table.insert(entries, raw)
    mark(entry.id, 'started', {})
  end
  call('HSET', hash, 'taken', taken + #entries, 'batch', batch or '')
  return entries
end
