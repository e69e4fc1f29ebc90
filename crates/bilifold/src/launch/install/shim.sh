
# Takes the shims off PATH, and finds the host on the rest. That happens at each run, so the host can move or upgrade.
bilifold_rest=$PATH: bilifold_path= bilifold_program=
while [ -n "$bilifold_rest" ]; do
  bilifold_folder=${bilifold_rest%%:*} bilifold_rest=${bilifold_rest#*:}
  [ -e "$bilifold_folder/.bilifold-shims" ] && continue
  bilifold_path=$bilifold_path$bilifold_folder:
  bilifold_file=${bilifold_folder:-.}/$bilifold_host
  if [ -z "$bilifold_program" ] && [ -f "$bilifold_file" ] && [ -x "$bilifold_file" ] && ! [ "$bilifold_file" -ef "$0" ]; then
    bilifold_program=$bilifold_file
  fi
done
PATH=${bilifold_path%:}

# For a person at a terminal, Bilifold runs this script again and waits for it. Then it names the run and the host first.
# An editor names its own copy of the host first. A very old one names Node.js and a script, and is left alone.
[ -t 0 ] && bilifold_option=--keyboard=true || bilifold_option=--keyboard=false
case $1 in
  --bilifold-run=*) bilifold_option=--run=${1#*=} bilifold_program=$2 && shift 2 ;;
  /*/"$bilifold_host" | /*/"$bilifold_host".exe) [ -f "$1" ] && [ -x "$1" ] && bilifold_program=$1 && shift ;;
  /*/node) [ -x "$1" ] && exec "$@" ;;
esac
if [ -z "$bilifold_program" ]; then
  echo "bilifold: cannot find $bilifold_host on PATH. Install it, or remove this shim: bilifold uninstall $bilifold_host" >&2
  exit 127
fi
[ "${BILIFOLD_OFF:-0}" = 0 ] || exec "$bilifold_program" "$@"

# Bilifold starts the proxy and prints the host's arguments and variables. However it fails, the host still runs.
bilifold_binary=
[ -r "$bilifold_record" ] && IFS= read -r bilifold_binary <"$bilifold_record"
[ -x "$bilifold_binary" ] || bilifold_binary=$(command -v bilifold)
[ -t 1 ] && bilifold_terminal=true || bilifold_terminal=false
if [ -z "$bilifold_binary" ]; then
  echo "bilifold: the binary is gone, so $bilifold_host runs without Bilifold. Install it again, or delete $0" >&2
else
  bilifold_commands=$("$bilifold_binary" shim "$bilifold_host" $$ $bilifold_terminal "$bilifold_option" \
    "$bilifold_program" -- "$@" </dev/null) || bilifold_commands=
  case $bilifold_commands in
    attend) exec "$bilifold_binary" attend "$0" -- "$bilifold_program" "$@" ;;
    'set --'*) eval "$bilifold_commands" ;;
    *) echo "bilifold: $bilifold_binary failed, so $bilifold_host runs without Bilifold. Try: bilifold doctor" >&2 ;;
  esac
fi
exec "$bilifold_program" "$@"
