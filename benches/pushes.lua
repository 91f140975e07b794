-- For wrk: pushes one new row at a time to `db.*`, in turn for each of the tables whose number follows `--`.

local tables, key = 0, 0

function init(args)
  tables = tonumber(args[1])
  key = tables
end

function request()
  key = key + 1
  local message = '{"op":"c","after":{"id":%d,"name":"Given %d","tier":"gold","visits":%d},'
    .. '"source":{"db":"db","table":"t%d","ts_ms":%d000}}'
  return wrk.format("POST", "/api/v1/tables/db.*/events", nil, message:format(key, key, key % 97, key % tables, os.time()))
end

dofile((debug.getinfo(1).source:match("@(.*/)") or "") .. "summary.lua")
