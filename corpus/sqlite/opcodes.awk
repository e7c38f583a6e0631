# Numbers the opcodes of SQLite's virtual machine, given parse.h and vdbe.c, and prints opcodes.h.
function assign(i, value) { number[i] = value; owner[value] = i }
function assign_next(i) {
  while (cursor in owner) cursor++
  assign(i, cursor)
}
function has(i, word) { return notes[i] ~ "[ ,]" word "[ ,]" }

/^#define TK_/ { token[$2] = $3 }
/^case OP_/ && $2 != "OP_Abortable:" {
  name[++count] = substr($2, 1, index($2, ":") - 1)
  notes[count] = $0
  if (match($0, /same as TK_[A-Z_]+/)) assign(count, token[substr($0, RSTART + 8, RLENGTH - 8)])
}

END {
  name[++count] = "OP_Noop"; name[++count] = "OP_Explain"; name[++count] = "OP_Abortable"
  cursor = 0
  # Opcodes that resolveP2Values() must see come first, then jumps, then the rest.
  for (i = 1; i <= count; i++)
    if (name[i] ~ /^OP_(Transaction|AutoCommit|Savepoint|Checkpoint|Vacuum|JournalMode|VUpdate|VFilter|Init)$/)
      assign_next(i)
  for (i = 1; i <= count; i++)
    if (has(i, "jump")) {
      if (!(i in number)) assign_next(i)
      if (number[i] > last_jump) last_jump = number[i]
    }
  for (i = 1; i <= count; i++) {
    if (!(i in number)) assign_next(i)
    print "#define", name[i], number[i]
  }
  print "#define SQLITE_MX_JUMP_OPCODE", last_jump
  split("jump in1 in2 in3 out2 out3", property)
  for (bit = 1; bit <= 6; bit++) print "#define OPFLG_" toupper(property[bit]), 2 ^ (bit - 1)
  printf "#define OPFLG_INITIALIZER {"
  for (value = 0; value < 256; value++) {
    flags = 0
    for (bit = 1; bit <= 6; bit++)
      if (value in owner && has(owner[value], property[bit])) flags += 2 ^ (bit - 1)
    printf "%d,", flags
  }
  print "}"
}
