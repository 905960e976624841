-- Changes KEYS, unless one has changed since it was read. ARGV has four for each key: 'check', 'write' or
-- 'checkwrite'; the value before; the value after; and the expiry, or 0. An absent key's value is empty.
for i, key in ipairs(KEYS) do
	if ARGV[4*i-3] ~= 'write' and ARGV[4*i-2] ~= (redis.call('GET', key) or '') then
		return 0
	end
end
for i, key in ipairs(KEYS) do
	local value, expiry = ARGV[4*i-1], ARGV[4*i]
	if ARGV[4*i-3] ~= 'check' then
		if value == '' then
			redis.call('DEL', key)
		else
			redis.call('SET', key, value)
			if expiry ~= '0' then
				redis.call('PEXPIREAT', key, expiry)
			end
		end
	end
end
return 1
