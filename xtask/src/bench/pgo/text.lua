-- Counts, sorts, compresses and compares the words of a text. Every round does the same work.
local path, rounds = ...
local text = assert(io.open(path)):read(16000)

local Trie = {}
Trie.__index = Trie

function Trie.new() return setmetatable({ children = {}, count = 0 }, Trie) end

function Trie:add(word)
  local node = self
  for i = 1, #word do
    local byte = word:byte(i)
    node.children[byte] = node.children[byte] or Trie.new()
    node = node.children[byte]
  end
  node.count = node.count + 1
end

function Trie:weight(depth)
  local sum = self.count * depth
  for _, child in pairs(self.children) do sum = sum + child:weight(depth + 1) end
  return sum
end

local function distance(a, b)
  local above = {}
  for j = 0, #b do above[j] = j end
  for i = 1, #a do
    local row, letter = { [0] = i }, a:byte(i)
    for j = 1, #b do
      local best = above[j - 1] + (letter == b:byte(j) and 0 or 1)
      if above[j] + 1 < best then best = above[j] + 1 end
      if row[j - 1] + 1 < best then best = row[j - 1] + 1 end
      row[j] = best
    end
    above = row
  end
  return above[#b]
end

local function compress(input)
  local known, codes, prefix, size = {}, {}, "", 256
  for letter in input:gmatch(".") do
    local longer = prefix .. letter
    if #longer == 1 or known[longer] then
      prefix = longer
    else
      codes[#codes + 1] = known[prefix] or prefix:byte()
      known[longer], size, prefix = size, size + 1, letter
    end
  end
  return codes
end

local function round()
  local sum, counts, words, trie = 0, {}, {}, Trie.new()
  local function mix(number) sum = (sum * 31 + number) % 1000000007 end
  for word in text:lower():gmatch("%a+") do
    if not counts[word] then words[#words + 1] = word end
    counts[word] = (counts[word] or 0) + 1
    trie:add(word)
  end
  table.sort(words, function(a, b) return counts[a] > counts[b] or counts[a] == counts[b] and a < b end)
  local lines = {}
  for rank, word in ipairs(words) do
    mix(distance(word, words[rank // 2 + 1]))
    lines[rank] = ("%-20s %5d"):format(word, counts[word])
  end
  for _, code in ipairs(compress(text .. table.concat(lines, "\n"))) do mix(code) end
  mix(trie:weight(0))
  return sum
end

local sum
for _ = 1, tonumber(rounds) do sum = round() end
print(sum)
