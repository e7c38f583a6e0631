# shellcheck shell=bash
# Runs the manual's commands as written, except for the flags that set how much work they do.

abc() {
  local overrides=() arguments=()
  case "$1 ${2-}" in
    'tune '*) overrides=(--budget 1h --max-variants 1 --max-rounds 2) ;;
    'train '*) overrides=(--iterations 1) && [[ $* == *--budget* ]] && overrides+=(--budget 1s) ;;
    'eval '*) overrides=(--runs 2) ;;
    'evidence '*) overrides=(--runs 2 --iterations 1) ;;
    'campaign '*) overrides=(--programs 1) ;;
    'kernel tune' | 'graph tune') overrides=(--budget 1s) ;;
    'conv bench') overrides=(--budget 0s --size 64x64 --backend cpu) ;;
  esac
  [[ $* == *--slurm* ]] && overrides+=(--jobs 1)
  while (($#)); do
    if [[ $1 == --* && " ${overrides[*]} " == *" $1 "* ]]; then shift; else arguments+=("$1"); fi
    shift
  done
  command abc "${arguments[@]}" "${overrides[@]}"
}
