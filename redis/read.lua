-- Reads KEYS at one instant, and stops once their values are over ARGV[1] bytes.
-- The reply is the time in milliseconds, and then each key's value and PTTL.
local time = redis.call('TIME')
local reply, room = {time[1] * 1000 + math.floor(time[2] / 1000)}, tonumber(ARGV[1])
for _, key in ipairs(KEYS) do
	local value = redis.call('GET', key) or ''
	reply[#reply + 1] = value
	reply[#reply + 1] = redis.call('PTTL', key)
	room = room - #value
	if room < 0 then
		break
	end
end
return reply
