# Generates log lines, then counts, matches, rewrites and sorts them; each phase prints a checksum.
function random_below(bound) {
  seed = seed * 16807 % 2147483647
  return int(seed / 2147483647 * bound)
}
function mix(value) { sum += value * ++position }
function report(name) { printf "%s %.0f\n", name, sum; sum = position = 0 }
function word() { return vocabulary[random_below(1 + random_below(2000))] }

function count_fields(    i, f, counts, pairs, key) {
  for (i = 0; i < LINES; i++) {
    $0 = lines[i]
    for (f = 1; f <= NF; f++) counts[$f]++
    pairs[$2, $3] += $1
    $2 = toupper($4)
    mix(length($0))
  }
  for (key in counts) sum += length(key) * counts[key]
  for (key in pairs) sum += pairs[key] % 13
}
function match_lines(    i, line) {
  for (i = 0; i < LINES; i++) {
    line = lines[i]
    if (line ~ /(th|sh|nt)[aeiou]+[a-z]* /) mix(i)
    if (match(line, /[a-z]+=[0-9]+/)) mix(RSTART * RLENGTH)
    mix(index(line, "te"))
  }
}
function rewrite_lines(    i, line, parts) {
  for (i = 0; i < LINES; i++) {
    line = lines[i]
    mix(gsub(/[aeiou]+/, "<&>", line))
    sub(/=/, ":", line)
    mix(split(line, parts, "/"))
    mix(split(lines[i], parts, /[=\/]/))
    mix(length(substr(parts[2], 2, 5) tolower(parts[1])))
  }
}
function quicksort(values, low, high,    i, last, held) {
  if (low >= high) return
  last = low
  for (i = low + 1; i <= high; i++)
    if (values[i] < values[low]) { held = values[++last]; values[last] = values[i]; values[i] = held }
  held = values[low]; values[low] = values[last]; values[last] = held
  quicksort(values, low, last - 1)
  quicksort(values, last + 1, high)
}

BEGIN {
  seed = 1; LINES = 2000; ROUNDS = 52
  for (i = 0; i < 2000; i++)
    for (n = 2 + random_below(7); n > 0; n--)
      vocabulary[i] = vocabulary[i] substr("eeettaaooiinnsshrdlcumwfgypbvk", 1 + random_below(30), 1)
  for (i = 0; i < LINES; i++)
    lines[i] = random_below(1000) " " word() " " word() " /" word() "/" word() " " word() "=" i " " word()
  for (round = 0; round < ROUNDS + 16; round++) count_fields()
  report("fields")
  for (round = 0; round < ROUNDS; round++) match_lines()
  report("match")
  for (round = 0; round < ROUNDS; round++) rewrite_lines()
  report("rewrite")
  for (i = 1; i <= 20000; i++) numbers[i] = random_below(1000000)
  quicksort(numbers, 1, 20000)
  for (i = 1; i <= 20000; i++) mix(numbers[i])
  report("sort")
}
