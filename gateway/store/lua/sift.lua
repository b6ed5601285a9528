-- Reads on in each table from its cursor, until Redis has been held up for long enough.
-- Returns the rows with the text in a value, or as their id with or without its channel.
-- Only ASCII letters match in either case.
local ROWS = 2000
local text, pages, read = input.text, {}, 0

local function has_it(words) return string.find(string.lower(words), text, 1, true) end

local function matches(id, record)
  id = string.lower(id)
  if id == text or string.match(id, ':(.*)') == text then return true end
  return has_it(record) and has_it((string.gsub(record, '[{,]"[%a_]+":', '')))
end

for _, each in ipairs(input.tables) do
  local cursor, rows = unpack(call('HSCAN', each[1], each[2], 'COUNT', ROWS))
  local found = {}
  if has_it(table.concat(rows, '\n')) then
    for at = 1, #rows, 2 do
      if matches(rows[at], rows[at + 1]) then table.insert(found, {rows[at], rows[at + 1]}) end
    end
  end
  table.insert(pages, {cursor, found})
  read = read + #rows / 2
  if read >= ROWS then break end
end
return pages
