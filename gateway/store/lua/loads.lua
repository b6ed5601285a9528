-- For each tenant: the sizes of the keys that are asked for, added up by name, then its counts of messages.
local loads = {}
for index, tenant in ipairs(input.tenants) do
  local load, counts = {}, call('HGETALL', key('counts', tenant))
  for name, sizes in pairs(input.sizes) do
    load[name] = 0
    for at = 1, #sizes, 2 do load[name] = load[name] + call(sizes[at], sizes[at + 1] .. tenant) end
  end
  -- An empty table would be ambiguous in JSON.
  if #counts > 0 then load.counts = {} end
  for at = 1, #counts, 2 do load.counts[counts[at]] = counts[at + 1] end
  loads[index] = cjson.encode(load)
end
return loads
