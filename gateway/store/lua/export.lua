-- Reads our keys with their values: one page of them, or with `input.whole` all at one moment.
-- Leases are left out, since their holders will not exist after a restore.
local readers = {
  string = function(name) return {call('GET', name)} end,
  hash = function(name) return call('HGETALL', name) end,
  list = function(name) return call('LRANGE', name, 0, -1) end,
  set = function(name) return call('SMEMBERS', name) end,
  zset = function(name) return call('ZRANGE', name, 0, -1, 'WITHSCORES') end,
}
-- A large one is listed with no values, and then asked for by its name, a piece at a time.
local PIECE = 1000
local in_pieces = {hash = {'HLEN', 'HSCAN'}, set = {'SCARD', 'SSCAN'}, zset = {'ZCARD', 'ZSCAN'}}
if input.name then return call(in_pieces[input.kind][2], input.name, input.cursor, 'COUNT', PIECE) end

local function values_of(name, kind)
  local is_large = in_pieces[kind] and not input.whole and call(in_pieces[kind][1], name) > PIECE
  return is_large and {} or readers[kind](name)
end

local cursor, found, seen = input.cursor, {}, {}
repeat
  local page = call('SCAN', cursor, 'MATCH', 'pg:*', 'COUNT', 200)
  cursor = page[1]
  for _, name in ipairs(page[2]) do
    local kind = call('TYPE', name).ok
    if kind ~= 'none' and not seen[name] and not string.find(name, '^pg:lease:') then
      seen[name] = true
      table.insert(found, {name, kind, call('PTTL', name), values_of(name, kind)})
    end
  end
until cursor == '0' or not input.whole
return {cursor, found}
