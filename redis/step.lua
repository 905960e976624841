-- One step of the protocol for one key. It follows gate.Record.Apply.
--
-- KEYS[1] is the key. ARGV is the step and its lease or TTL in milliseconds; then
-- the owner, fingerprint and 1 to peek for a claim, or else the token and result.
-- The reply is {status, token or milliseconds to wait, result}. A peek at a key that is
-- held or completed adds {token, until, owner, fingerprint}, and the owner is empty if it is completed.
--
-- A completed key with no fingerprint or result holds just its token, which
-- Redis keeps as an integer. Any other holds, big-endian and with sizes in bytes:
--
--   version:1 phase:1 token:7 lease's end:6 size:2 owner size:2 fingerprint result
local CLAIM, RENEW, COMPLETE = '1', '2', '3'
local ACQUIRED, PENDING, COMPLETED, CONFLICT, RELEASED, LOST = 1, 2, 3, 4, 5, 6
local VERSION, HELD, DONE, FREE = 1, 1, 2, 3
local GRACE = 3600000

local op, duration = ARGV[1], ARGV[2]
local phase, token, ends, owner, fingerprint, result = FREE, 0, 0, '', '', ''

local value = redis.call('GET', KEYS[1])
if value and value:byte() == VERSION then
	local rest
	phase, token, ends, owner, fingerprint, rest = struct.unpack('>xBI7I6Hc0Hc0', value)
	result = value:sub(rest)
elseif value and value:find('^%d+$') then
	phase, token = DONE, tonumber(value)
elseif value then
	return redis.error_reply('ERR a key holds a value that this version of nodup did not write')
end

local function save(ttl)
	if phase == DONE and fingerprint == '' and result == '' then
		value = string.format('%d', token)
	else
		value = struct.pack('>BBI7I6Hc0Hc0', VERSION, phase, token, ends, #owner, owner, #fingerprint, fingerprint) .. result
	end
	redis.call('SET', KEYS[1], value, 'PX', ttl)
end

local function clock()
	local time = redis.call('TIME')
	local micros = time[1] * 1000000 + time[2]
	return math.floor(micros / 1000), micros
end

local function hold(now)
	phase, ends = HELD, now + duration
	save(string.format('%d', duration + GRACE))
	return {ACQUIRED, token}
end

local function claim(peek)
	if ARGV[4] ~= '' and fingerprint ~= '' and ARGV[4] ~= fingerprint then
		return {CONFLICT}
	elseif phase == DONE then
		return {COMPLETED, 0, result}
	end
	local now, micros = clock()
	if owner ~= ARGV[3] and phase == HELD and now < ends then
		return {PENDING, ends - now}
	elseif peek then
		return {ACQUIRED}
	elseif owner ~= ARGV[3] then
		token, owner, fingerprint = math.max(token + 1, micros), ARGV[3], ARGV[4]
	end
	return hold(now)
end

if op == CLAIM then
	local peek = ARGV[5] == '1'
	local reply = claim(peek)
	if peek and phase ~= FREE then
		return {reply[1], reply[2] or 0, reply[3] or '', {token, phase == HELD and ends or 0, owner, fingerprint}}
	end
	return reply
elseif tonumber(ARGV[3]) ~= token then
	return {LOST}
elseif op == RENEW then
	return phase == HELD and hold(clock()) or {LOST}
elseif op == COMPLETE then
	if phase == HELD then
		phase, owner, result = DONE, '', ARGV[4]
		save(duration)
	end
	return {phase == DONE and COMPLETED or LOST}
end
if phase == HELD then
	phase, owner, fingerprint = FREE, '', ''
	save(GRACE)
end
return {phase == FREE and RELEASED or LOST}
