-- Those of these tenants' latest references that have the given start.
local found = {}
for _, tenant in ipairs(input.tenants) do
  for _, reference in ipairs(call('LRANGE', key('recent', tenant), 0, -1)) do
    if string.sub(reference, 1, #input.start) == input.start then found[#found + 1] = reference end
  end
end
return found
