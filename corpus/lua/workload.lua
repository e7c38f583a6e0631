-- One phase for each part of the interpreter and its library; each prints a checksum.
math.randomseed(1)
local random = math.random
local function mix(sum, value) return (sum ~ value) * 0x100000001b3 + (sum >> 29) end
local function mix_text(sum, text)
  for at = 1, #text - 7, 8 do sum = mix(sum, (string.unpack("<i8", text, at))) end
  return mix(sum, #text)
end
local function phase(name, run)
  local sum = 0
  for _ = 1, 3 do sum = mix(sum, run()) end
  print(name, string.format("%016x", sum))
end

local vocabulary, words = {}, {}
for i = 1, 3000 do
  local letters = {}
  for j = 1, random(2, 9) do letters[j] = random(97, 122) end
  vocabulary[i] = string.char(table.unpack(letters))
end
for i = 1, 20000 do words[i] = vocabulary[random(random(#vocabulary))] end
local text = table.concat(words, " ")

phase("trees", function()
  local function grow(depth)
    if depth == 0 then return {} end
    return { grow(depth - 1), grow(depth - 1) }
  end
  local function size(tree) return tree[1] and 1 + size(tree[1]) + size(tree[2]) or 1 end
  local sum = 0
  for _ = 1, 40 do sum = mix(sum, size(grow(10))) end
  return sum
end)

phase("tables", function()
  local sum = 0
  for _ = 1, 8 do
    local counts, sparse = {}, {}
    for i, word in ipairs(words) do
      counts[word] = (counts[word] or 0) + 1
      sparse[i * 7919 % 100003] = i
    end
    for word, count in pairs(counts) do sum = sum + #word * count end
    for key, value in pairs(sparse) do sum = sum + (key ~ value) end
  end
  return sum
end)

phase("sort", function()
  local numbers, sum = {}, 0
  for i = 1, 25000 do numbers[i] = random(1 << 30) end
  local descending = table.move(numbers, 1, #numbers, 1, {})
  table.sort(numbers)
  table.sort(descending, function(a, b) return a > b end)
  for i = 1, #numbers do sum = mix(mix(sum, numbers[i]), descending[i]) end
  return sum
end)

phase("patterns", function()
  local sum = 0
  for _ = 1, 3 do
    for first, rest in text:gmatch("(%a)(%a*)") do sum = mix(sum, first:byte() + #rest) end
    sum = mix_text(sum, (text:gsub("([aeiou]+)(%l-) ", "%2%1,")))
    sum = mix_text(sum, (text:gsub("%f[%w]%w+", string.reverse)))
    sum = mix_text(sum, text:upper())
  end
  return sum
end)

phase("objects", function()
  local Vector = {}
  Vector.__index = Vector
  local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
  function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
  function Vector:scale(by) return vector(self.x * by, self.y * by) end
  local position = vector(0, 0)
  for i = 1, 50000 do position = position:scale(0.99) + vector(i % 7, i // 3) end
  return mix_text(0, string.pack("dd", position.x, position.y))
end)

phase("closures", function()
  local function total(...) return select("#", ...) + math.max(...) end
  local source = coroutine.wrap(function()
    for i = 1, math.maxinteger do coroutine.yield(function(by) return i * by end) end
  end)
  local sum = 0
  for i = 1, 60000 do sum = mix(sum, select(2, pcall(total, i, source()(3), 5))) end
  return sum
end)

phase("compile", function()
  local lines = { "local t, n = {}, 0" }
  for i = 1, 400 do
    lines[#lines + 1] = ([[do local a, b = %d, { size = n %% 17, name = "%s" } -- block
      if a > n and b.size ~= 3 or not t[a] then n = n + a * (b.size - 1) // 2 else t[a] = b end
      for k = 1, 2 do n = (n << 1 | k) & 0xffff end end]]):format(i, words[i])
  end
  local source, sum = table.concat(lines, "\n") .. " return n", 0
  for _ = 1, 25 do sum = mix(sum, load(string.dump(assert(load(source))))()) end
  return sum
end)
