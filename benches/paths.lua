-- For wrk: asks for each path in the file that is named after `--` in turn.

local requests, turn = {}, 0

function init(args)
  for path in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("GET", path)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

dofile((debug.getinfo(1).source:match("@(.*/)") or "") .. "summary.lua")
